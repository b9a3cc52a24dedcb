package cascade

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/schema"
	"millrace/merger/state"
)

// cascadeTable is a table of a cascade case. All its columns are text.
type cascadeTable struct {
	name string
	// columns and each of the rows are separated by commas. The first column is the key.
	columns string
	keyless bool
	// sourceType is that of every column.
	sourceType  string
	foreignKeys []foreignKey
	// rows are the replica's, before the batch.
	rows []string
}

// foreignKey lists its columns, and the parent's, with commas between them.
type foreignKey struct {
	columns, parent, parentColumns string
	onDelete, onUpdate             change.Action
	match                          change.Match
	feedsGenerated                 bool
}

// loggedChange is a change in the source's log. An insert has no before, and a delete no after.
type loggedChange struct{ table, before, after string }

func logInsert(table, row string) loggedChange { return loggedChange{table: table, after: row} }
func logDelete(table, row string) loggedChange { return loggedChange{table: table, before: row} }

func logUpdate(table, before, after string) loggedChange { return loggedChange{table, before, after} }

// cascadeResult is what the merger makes of a batch.
type cascadeResult struct {
	// changes are the ones that the source did not log, as "table CHANGE-TYPE row".
	changes []string
	// resynced are the tables whose changes are in doubt.
	resynced []string
}

func (c cascadeTable) target() *state.Table {
	names := strings.Split(c.columns, ",")
	t := &state.Table{Source: change.Name{Table: c.name}}
	if !c.keyless {
		t.Key = []int{0}
	}
	for _, name := range names {
		t.Columns = append(t.Columns, schema.Column{Name: name, Source: change.Column{Name: name, Type: change.Type{Kind: change.Text}, SourceType: c.sourceType}})
	}
	for _, key := range c.foreignKeys {
		r := change.Reference{Parent: change.Name{Table: key.parent}, OnDelete: key.onDelete, OnUpdate: key.onUpdate, Feeds: key.feedsGenerated}
		parentColumns := strings.Split(key.parentColumns, ",")
		for i, name := range strings.Split(key.columns, ",") {
			r.Columns = append(r.Columns, change.Referring{Column: slices.Index(names, name), Parent: parentColumns[i], Match: key.match})
		}
		t.References = append(t.References, r)
	}
	return t
}

func addCascadeRow(b *row.Batch, t *state.Table, text string, op change.Op, sequence int64) {
	var encoded avro.Row
	for value := range strings.SplitSeq(text, ",") {
		if value == "NULL" {
			encoded.Null()
		} else {
			encoded.String([]byte(value))
		}
	}
	d := childChange{values: encoded.Values(t.SourceColumns(), nil), op: op, cause: &parentChange{sequence: sequence}}
	d.addTo(b, t.SourceColumns(), "")
}

func formatRow(values avro.Values) string {
	texts := slices.Repeat([]string{"NULL"}, len(values))
	for i, v := range values {
		if !v.IsNull() {
			texts[i] = string(v.Bytes())
		}
	}
	return strings.Join(texts, ",")
}

// tableRows stands in for the warehouse and the files.
type tableRows struct {
	target *state.Table
	// history has the replica's rows and then the logged ones. Causes has the logged deletes and updates.
	history, causes row.Batch
}

func loadRows(table cascadeTable, log []loggedChange) *tableRows {
	rows := &tableRows{target: table.target()}
	rows.history.Reset(len(rows.target.Columns))
	rows.causes.Reset(len(rows.target.Columns))
	for _, row := range table.rows {
		addCascadeRow(&rows.history, rows.target, row, change.Insert, 0)
	}
	for i, c := range log {
		if c.table != table.name {
			continue
		}
		sequence := int64(2*i + 1)
		if c.before == "" {
			addCascadeRow(&rows.history, rows.target, c.after, change.Insert, sequence)
			continue
		}
		for _, b := range []*row.Batch{&rows.history, &rows.causes} {
			if c.after == "" {
				addCascadeRow(b, rows.target, c.before, change.Delete, sequence)
			} else {
				addCascadeRow(b, rows.target, c.before, change.UpdateDelete, sequence)
				addCascadeRow(b, rows.target, c.after, change.UpdateInsert, sequence+1)
			}
		}
	}
	return rows
}

// simulate runs a batch as the merger does: again and again, each time with the rows that the last run asked for.
func simulate(tables []cascadeTable, log []loggedChange) (result cascadeResult, _ error) {
	rows := map[change.Name]*tableRows{}
	var children []*Result
	for _, table := range tables {
		loaded := loadRows(table, log)
		rows[loaded.target.Source] = loaded
		if len(table.foreignKeys) > 0 {
			children = append(children, &Result{table: loaded.target})
		}
	}
	s := newSimulator(children, 0, math.MaxInt64)
	for _, parent := range s.parents() {
		if err := s.addCauses(parent, &rows[parent].causes, rows[parent].target.SourceColumns()); err != nil {
			return result, err
		}
	}
	for {
		again, err := s.run()
		if err != nil {
			return result, err
		}
		if !again {
			break
		}
		for _, t := range s.tables {
			s.forget(t, 0)
			if err := s.addRows(t, &rows[t.Source].history); err != nil {
				return result, err
			}
		}
	}
	s.spreadDoubt()
	for _, t := range s.tables {
		if t.resync != "" {
			result.resynced = append(result.resynced, t.Source.Table)
			continue
		}
		for _, d := range t.derived {
			result.changes = append(result.changes, t.Source.Table+" "+d.op.String()+" "+formatRow(d.values))
		}
	}
	return result, nil
}

type cascadeCase struct {
	tables   []cascadeTable
	log      []loggedChange
	changes  []string
	resynced []string
}

func runCascadeCases(t *testing.T, cases map[string]cascadeCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			got, err := simulate(c.tables, c.log)
			if err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(got.changes, c.changes) {
				t.Errorf("the changes are %q, want %q", got.changes, c.changes)
			}
			if !slices.Equal(got.resynced, c.resynced) {
				t.Errorf("it resyncs %q, want %q", got.resynced, c.resynced)
			}
		})
	}
}

// numberedRows makes rows that have a number and then the same text.
func numberedRows(count int, rest string) (rows []string) {
	for i := range count {
		rows = append(rows, strconv.Itoa(i)+rest)
	}
	return rows
}
