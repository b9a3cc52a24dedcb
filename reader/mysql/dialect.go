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

// load is told whether the server has collations that serve several character sets, as MariaDB's uca1400 do. Their whole names are in another table.
func (r *repertoire) load(c *conn, shared bool) error {
	r.collations, r.charsetOf, r.charsets = map[uint64]string{}, map[string]string{}, map[string]charset{}
	name, table := "collation_name", "collations"
	if shared {
		name, table = "full_collation_name", "collation_character_set_applicability"
	}
	rows, err := c.query("SELECT id, " + name + ", character_set_name, default_collate_name, maxlen FROM information_schema." + table +
		" JOIN information_schema.character_sets USING (character_set_name)")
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
	// old is true for MySQL 5.7.
	mariaDB, old bool
	mode         uint64
	// client and connection are the character sets that its text went through.
	client, connection string
	// defaults are the ids of the collations that the session has in place of their character sets' own.
	defaults           []uint64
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
	charset, collation = modern(charset), modern(collation)
	if whole := cmp.Or(charset, d.charsetOf[otherwise]) + "_" + collation; d.charsetOf[whole] != "" { // it is one that serves several
		return whole
	} else if collation != "" || charset == "" {
		return cmp.Or(collation, otherwise)
	}
	for _, id := range d.defaults {
		if d.charsetAt(id) == charset {
			return d.collations[id]
		}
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
