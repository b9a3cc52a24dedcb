package warehousetest

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"millrace/avro"
	"millrace/change"
	"millrace/merger/state"
)

// record is a row, by the names of its columns. It lacks those that are NULL. All values are numbers, so every type holds them.
type record map[string]string

func (r record) format(columns []string, deleted bool) string {
	values := []string{strconv.FormatBool(deleted)}
	for _, name := range columns {
		values = append(values, r[name])
	}
	return strings.Join(values, ":")
}

// staged is a change, or a backfilled row.
type staged struct {
	values  record
	deleted bool
}

// table is the model of one. It has the columns k and v, and others that come and go.
type table struct {
	schema *change.Table
	live   []record
	// deleted has the last values of each key that is gone.
	deleted map[string]record
	changes []staged
	marks   int
	// waiting is true while it needs a backfill, and first until it has had one.
	waiting, first bool
	// past has its rows at earlier moments. None is noted while they are unknown, because the log has missed a change.
	past    []moment
	unknown bool
	// dropped are the columns that it has lost, each with the number of moments at which it had that.
	dropped map[string]int
}

func (t *table) keyed() bool { return len(t.schema.Key) > 0 }

// expected returns the columns to compare, and the rows that a mode leaves.
func (t *table) expected(mode state.Mode) (columns, rows []string) {
	if mode == state.AppendOnly || mode == state.StagingOnly {
		if mode == state.AppendOnly { // staging has a column for each type that these have had
			columns = []string{"k", "v"}
		} else {
			rows = slices.Repeat([]string{record{}.format(nil, true)}, t.marks)
		}
		for _, c := range t.changes {
			rows = append(rows, c.values.format(columns, c.deleted))
		}
		return columns, rows
	}
	for _, c := range t.schema.Columns {
		columns = append(columns, c.Name)
	}
	for _, r := range t.live {
		rows = append(rows, r.format(columns, false))
	}
	for _, r := range t.deleted {
		if mode == state.SoftDelete && t.keyed() {
			rows = append(rows, r.format(columns, true))
		}
	}
	return columns, rows
}

func (t *table) remove(at int) {
	t.deleted[t.live[at]["k"]] = t.live[at]
	t.live = slices.Delete(t.live, at, at+1)
}

func (t *table) truncate() {
	for len(t.live) > 0 {
		t.remove(0)
	}
}

// each changes every row, live or deleted.
func (t *table) each(alter func(record)) {
	for i := range t.live {
		t.live[i] = maps.Clone(t.live[i])
		alter(t.live[i])
	}
	for _, m := range t.past {
		for i := range m.rows {
			m.rows[i] = maps.Clone(m.rows[i])
			alter(m.rows[i])
		}
	}
	for k := range t.deleted {
		t.deleted[k] = maps.Clone(t.deleted[k])
		alter(t.deleted[k])
	}
}

// drop takes a column from the rows. Those of the past keep it.
func (t *table) drop(name string) {
	past := t.past
	t.past = nil
	t.each(func(r record) { delete(r, name) })
	if t.past = past; t.dropped == nil {
		t.dropped = map[string]int{}
	}
	t.dropped[name] = len(past)
}

// withSchema replaces the schema with a changed copy.
func (t *table) withSchema(alter func(*change.Table)) {
	next := *t.schema
	next.Columns = slices.Clone(next.Columns)
	alter(&next)
	t.schema = &next
}

func (t *table) encode(r record) *avro.Row {
	var encoded avro.Row
	for _, c := range t.schema.Columns {
		text, ok := r[c.Name]
		n, _ := strconv.ParseInt(text, 10, 64) // it is a number
		switch {
		case !ok:
			encoded.Null()
		case c.Kind == change.Text:
			encoded.String([]byte(text))
		default:
			encoded.Long(n)
		}
	}
	return &encoded
}
