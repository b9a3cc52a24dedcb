package postgres

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pglogrepl"
)

// encoding has the character of each byte from 128 on, for a database that has one byte for each. It is nil if the server converts the text.
//
// Such a database stores a byte that has no character, and then fails to convert it, which would end the log for all tables.
// So text passes as it is stored, and is converted here.
type encoding []rune

// noCharacter, plus the byte, stands for such a byte. It is in Unicode's private use area.
const noCharacter = 0xf700

func (s *Source) learnEncoding(ctx context.Context) (e encoding, err error) {
	err = s.pool.With(ctx, func(c *conn) error {
		for b := utf8.RuneSelf; b <= 0xff; b++ {
			rows, err := c.query(fmt.Sprintf("SELECT chr(%d)", b))
			if code(err) == codeUnconvertible {
				e = append(e, rune(noCharacter+b))
				continue
			} else if err != nil {
				return err
			}
			e = append(e, []rune(rows[0][0])[0])
		}
		return nil
	})
	return e, err
}

// convert returns text as UTF-8.
func (e encoding) convert(text []byte) []byte {
	if e == nil || !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf }) {
		return text
	}
	converted := make([]byte, 0, 2*len(text))
	for _, b := range text {
		if b < utf8.RuneSelf {
			converted = append(converted, b)
		} else {
			converted = utf8.AppendRune(converted, e[b-utf8.RuneSelf])
		}
	}
	return converted
}

// restore returns text as the database stores it. A character that it lacks becomes a question mark.
func (e encoding) restore(text string) string {
	if e == nil {
		return text
	}
	var stored []byte
	for _, r := range text {
		if r < utf8.RuneSelf {
			stored = append(stored, byte(r))
		} else if at := slices.Index(e, r); at >= 0 {
			stored = append(stored, byte(utf8.RuneSelf+at))
		} else {
			stored = append(stored, '?')
		}
	}
	return string(stored)
}

// before returns a transcoder that converts its text first.
func (e encoding) before(next transcoder) transcoder {
	if e == nil {
		return next
	}
	return func(o *output, v []byte) error { return next(o, e.convert(v)) }
}

func (e encoding) convertNames(m *pglogrepl.RelationMessage) {
	names := []*string{&m.Namespace, &m.RelationName}
	for _, c := range m.Columns {
		names = append(names, &c.Name)
	}
	for _, name := range names {
		*name = string(e.convert([]byte(*name)))
	}
}
