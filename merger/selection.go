package merger

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"millrace/avro"
	"millrace/change"
)

// Selection is some committed rows of a table. It leaves out those that a replica keeps as deleted.
type Selection struct {
	Target *Target
	// Staged selects from staging, from that sequence on. If it is 0, the rows are the replica's.
	Staged int64
	// Through, unless it is 0, is the last sequence to select from staging.
	Through int64
	// Deletes keeps only the rows whose change_type is DELETE.
	Deletes bool
	// Any, unless it is nil, keeps only the rows that pass one of its filters.
	Any []Filter
	// Bare leaves a batch's metadata empty, but for Deleted and Original.
	Bare bool
}

// Columns are the ones to read, and Vectors their places in a batch.
func (s *Selection) Columns() []Column {
	all := s.Target.AllColumns()
	if s.Bare {
		return slices.DeleteFunc(all, func(c Column) bool { return c.Source.Name == "" && c.Name != DeletedColumn && c.Name != OriginalColumn })
	}
	return all
}

// Vectors are in the order of Columns.
func (s *Selection) Vectors(b *avro.Batch) []*avro.Vector {
	all := Vectors(b)
	if s.Bare {
		return append(all[:len(b.Payload)], &b.Deleted, &b.Original)
	}
	return all
}

// Filter passes a row whose columns each pass.
type Filter []Among

// Among passes a column that has one of some values.
type Among struct {
	Column int
	// Values are as avro.Vector.Text gives them, and folded.
	Values []string
	// Match says how to fold the column. If it is Caseless, text that is not plain passes too.
	Match change.Match
}

// Unplain is a regular expression for the text that change.Caseless cannot compare.
const Unplain = `[^ -~]| $`

// folded is the one spelling of all the values that match, if there is one.
func folded(v avro.Value, t change.Type, match change.Match) (text string, ok bool) {
	switch text = v.Text(t); {
	case len(v.Original) > 0:
		return text, false
	case match == change.Padded:
		return strings.TrimRight(text, " "), true
	case match == change.Caseless:
		return strings.ToLower(text), !strings.HasSuffix(text, " ") && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	}
	return text, match == change.Exact
}

// mayMatch is false if two texts surely differ under change.Caseless: in the ASCII or
// the common Chinese characters that they begin or end with. Any other can stand for anything, or for nothing.
func mayMatch(a, b string) bool {
	sure := func(r rune) bool { return ' ' <= r && r <= '~' || 0x4e00 <= r && r <= 0x9fa5 }
	x, y := []rune(strings.TrimRight(a, " ")), []rune(strings.TrimRight(b, " "))
	for range 2 {
		for i := 0; i < min(len(x), len(y)) && sure(x[i]) && sure(y[i]); i++ {
			if unicode.ToLower(x[i]) != unicode.ToLower(y[i]) {
				return false
			}
		}
		slices.Reverse(x)
		slices.Reverse(y)
	}
	return true
}

// KeyFilter passes the rows of a table that have some keys, and maybe others.
func KeyFilter(t *Target, keys []avro.Values) (filter Filter) {
	for i, at := range t.Key {
		of, values := t.Columns[at].Source.Type, map[string]bool{}
		usable := of.Kind != change.Float && of.Kind != change.Double && of.Kind != change.Duration
		for _, key := range keys {
			if usable = usable && !key[i].IsNull(); usable {
				values[key[i].Text(of)] = true
			}
		}
		if usable {
			filter = append(filter, Among{Column: at, Values: slices.Sorted(maps.Keys(values))})
		}
	}
	return filter
}

// Identity lists the columns that tell a row from others: its key, or else all that are stored.
func (t *Target) Identity() (places []int) {
	if len(t.Key) > 0 {
		return t.Key
	}
	for i, c := range t.Columns {
		if !c.Source.Virtual {
			places = append(places, i)
		}
	}
	return places
}
