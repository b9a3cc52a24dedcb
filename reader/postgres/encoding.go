package postgres

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pglogrepl"
)

// encoding converts the text of a database that is not in UTF-8. It is nil if text passes through the server's own conversion.
//
// Such a database stores bytes that have no character, and then fails to convert them, which would end the log for all tables.
// So text passes as it is stored, and is converted here, by a table that the server gives.
type encoding struct{ toUTF8, fromUTF8 *strings.Replacer }

// noCharacter, plus the byte, stands for each such byte. It is in Unicode's private use area.
const noCharacter = 0xf700

// listCharacters tries each sequence of bytes that may be a character in a single-byte or an EUC encoding, which are all that a database can have.
// For each that is valid it gives, in hex: the bytes, their UTF-8 if they have any, and what that converts back to.
// The block catches the errors, which would otherwise fill the server's log.
const listCharacters = `DO $$ DECLARE own name := getdatabaseencoding(); stored bytea; utf8 bytea; back bytea; list text[]; BEGIN
	FOR stored IN SELECT decode(hex, 'hex') FROM (
		SELECT to_hex(b) FROM generate_series(128, 255) b UNION ALL
		SELECT shift || to_hex(a) || to_hex(b) FROM generate_series(128, 255) a, generate_series(161, 254) b,
			unnest('{"",8f,8ea1,8ea2,8ea3,8ea4,8ea5,8ea6,8ea7}'::text[]) shift) AS candidate (hex)
		WHERE length(hex) <= 2 * pg_encoding_max_length(pg_char_to_encoding(own))
	LOOP
		BEGIN
			utf8 := ''; back := '';
			utf8 := convert(stored, own, 'UTF8'); back := convert(utf8, 'UTF8', own);
		EXCEPTION WHEN untranslatable_character THEN NULL; WHEN character_not_in_repertoire THEN CONTINUE;
		END;
		list := list || concat_ws(',', encode(stored, 'hex'), encode(utf8, 'hex'), encode(back, 'hex'));
	END LOOP;
	PERFORM set_config('millrace.characters', array_to_string(list, ' '), true);
END $$;
SELECT c[1], c[2], c[3] FROM string_to_table(current_setting('millrace.characters'), ' ') entry, string_to_array(entry, ',') c ORDER BY length(c[2]) DESC`

func (s *Source) learnEncoding(ctx context.Context) (*encoding, error) {
	var rows [][]string
	err := s.pool.With(ctx, func(c *conn) (err error) {
		rows, err = c.query(listCharacters)
		return err
	})
	if code(err) == codeDenied { // the account may not use PL/pgSQL
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("learn the database's encoding: %w", err)
	}
	// Earlier pairs win. So a letter with a combining mark comes before the letter alone, and single bytes come last.
	var to, from []string
	for _, r := range rows {
		stored, text, back := unhex(r[0]), unhex(r[1]), unhex(r[2])
		if text == "" {
			text = standIns(stored)
		} else if back != "" {
			from = append(from, text, back)
		}
		to = append(to, stored, text)
	}
	for b := utf8.RuneSelf; b <= 0xff; b++ {
		stored := string([]byte{byte(b)})
		to, from = append(to, stored, standIns(stored)), append(from, standIns(stored), stored)
	}
	for b := utf8.RuneSelf; b <= 0xff; b++ {
		from = append(from, string([]byte{byte(b)}), "?")
	}
	return &encoding{strings.NewReplacer(to...), strings.NewReplacer(from...)}, nil
}

func unhex(text string) string {
	decoded, _ := hex.DecodeString(text) // the server made it
	return string(decoded)
}

func standIns(stored string) (text string) {
	for _, b := range []byte(stored) {
		text += string(noCharacter + rune(b))
	}
	return text
}

// convert returns text as UTF-8.
func (e *encoding) convert(text []byte) []byte {
	if e == nil || !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf }) {
		return text
	}
	return []byte(e.toUTF8.Replace(string(text)))
}

// restore returns text as the database stores it. A character that it lacks becomes question marks.
func (e *encoding) restore(text string) string {
	if e == nil {
		return text
	}
	return e.fromUTF8.Replace(text)
}

// before returns a transcoder that converts its text first.
func (e *encoding) before(next transcoder) transcoder {
	if e == nil {
		return next
	}
	return func(o *output, v []byte) error { return next(o, e.convert(v)) }
}

func (e *encoding) convertNames(m *pglogrepl.RelationMessage) {
	names := []*string{&m.Namespace, &m.RelationName}
	for _, c := range m.Columns {
		names = append(names, &c.Name)
	}
	for _, name := range names {
		*name = string(e.convert([]byte(*name)))
	}
}
