package mysql

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"
)

// repertoire is a server's character sets and collations. MySQL 8.0's utf8 is called utf8mb3 in it.
type repertoire struct {
	collations map[uint64]string // by id
	charsetOf  map[string]string // by collation
	charsets   map[string]charset
}

type charset struct {
	collation string
	unit      int // the most bytes of a character
}

func modern(name string) string {
	if name == "utf8" || strings.HasPrefix(name, "utf8_") {
		return "utf8mb3" + name[len("utf8"):]
	}
	return name
}

func (r *repertoire) load(c *conn) error {
	r.collations, r.charsetOf, r.charsets = map[uint64]string{}, map[string]string{}, map[string]charset{}
	rows, err := c.query(`SELECT id, collation_name, character_set_name, default_collate_name, maxlen
		FROM information_schema.collations JOIN information_schema.character_sets USING (character_set_name) WHERE id IS NOT NULL`)
	for _, row := range rows {
		collation, name := modern(row[1]), modern(row[2])
		r.collations[uint64(number(row[0]))], r.charsetOf[collation], r.charsets[name] = collation, name, charset{modern(row[3]), int(number(row[4]))}
	}
	return err
}

// charsetAt is the character set of a collation's id, or empty.
func (r *repertoire) charsetAt(id uint64) string { return r.charsetOf[r.collations[id]] }

// dialect is all that the meaning of a statement rests on, besides the tables that it names.
type dialect struct {
	*repertoire
	mariaDB bool
	mode    uint64
	// client and connection are the character sets that its text went through.
	client, connection string
	// utf8mb4 is that character set's default collation, if the session has its own.
	utf8mb4            string
	explicitTimestamps bool
	// zone is nil unless the session's is a fixed one.
	zone   *time.Location
	engine string
	// inlineKeys is true if a column's REFERENCES clause makes a foreign key.
	inlineKeys bool
	// unixTime is what UNIX_TIMESTAMP gives for a text in the session's zone, or empty if that is not known.
	unixTime func(text string) string
}

// collationOf is what a definition comes to that may name a character set, a collation, both or neither.
func (d *dialect) collationOf(charset, collation, otherwise string) string {
	if charset = modern(charset); collation != "" || charset == "" {
		return cmp.Or(modern(collation), otherwise)
	} else if charset == "utf8mb4" && d.utf8mb4 != "" {
		return d.utf8mb4
	}
	return d.charsets[charset].collation
}

// holds reports whether a statement's text surely reached a column of some character set unchanged.
func (d *dialect) holds(charset, text string) bool {
	if charset == "swe7" || d.connection == "swe7" || !utf8.ValidString(text) {
		return false
	}
	return !strings.ContainsFunc(text, func(r rune) bool {
		has := func(charset string) bool {
			return charset == "utf8mb4" || charset == "utf8mb3" && r <= 0xffff || charset == "latin1" && 0xa0 <= r && r <= 0xff
		}
		return r >= utf8.RuneSelf && (!has(d.client) || !has(d.connection) || !has(charset))
	})
}
