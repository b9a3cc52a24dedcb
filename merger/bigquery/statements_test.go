package bigquery

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"

	bq "cloud.google.com/go/bigquery"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
)

var corpusPath = flag.String("corpus", "", "write the statements to this file, for the module in sqlcheck to analyse")

// sample is a script, and the tables that it meets. The module in sqlcheck reads it.
type sample struct {
	Name   string
	Script string
	// Tables holds, by dataset.table, the name and type of each column. What the script creates must match too.
	Tables map[string][][2]string
}

// everyType has a value for each type, as a dead letter would give it.
var everyType = []struct {
	change.Type
	value string
}{
	{change.Type{Kind: change.Int32}, "-1"}, {change.Type{Kind: change.Int64}, "-9223372036854775808"},
	{change.Type{Kind: change.Uint64}, "18446744073709551615"}, {change.Type{Kind: change.Bits64}, "1"}, {change.Type{Kind: change.Bool}, "true"},
	{change.Type{Kind: change.Float}, "0.5"}, {change.Type{Kind: change.Double}, "0.1"},
	{change.Type{Kind: change.Decimal, Precision: 38, Scale: 9}, "-99999999999999999999999999999.999999999"},
	{change.Type{Kind: change.Decimal, Precision: 65, Scale: 30}, "1"}, {change.Type{Kind: change.Decimal, Precision: 65}, "1"},
	{change.Type{Kind: change.Text}, `"'; DROP TABLE x; --\n\\\u0000\u2028😀"`}, {change.Type{Kind: change.JSON}, `"{}"`}, {change.Type{Kind: change.Bytes}, `"AA=="`},
	{change.Type{Kind: change.Date}, `"0001-01-01"`}, {change.Type{Kind: change.DateTime}, `"9999-12-31T23:59:59.999999"`},
	{change.Type{Kind: change.Timestamp}, `"1970-01-01T00:00:01.5Z"`}, {change.Type{Kind: change.Duration}, "-1"}, {change.Type{Kind: change.Time}, `"23:59:59.5"`},
}

// awkward are names that a statement must not take for its own, or that BigQuery does not allow.
var awkward = []string{"r", "s", "g", "c0", "select", "a`b\\", "it's", "größe 1", "_PARTITIONTIME", "_millrace_days_0", "content", "old", "uuid", "changes", "a.b", "1st", "e", "n"}

func fixture(t *testing.T, columns int, key []int) (*Warehouse, *table) {
	target := &merger.Target{
		Source: change.Name{Schema: "s", Table: "t"}, Key: key, Base: 5, Expired: 1,
		Replica: change.Name{Schema: "d", Table: tableName("r-e p`")}, Staging: change.Name{Schema: "d", Table: "select"},
	}
	var batch avro.Batch
	batch.Reset(columns)
	for i := range columns {
		c := change.Column{Name: strings.Repeat("é", 60) + fmt.Sprint(i), Type: everyType[i%len(everyType)].Type}
		if i < len(awkward) {
			c.Name = awkward[i]
		}
		target.Columns = append(target.Columns, merger.Column{Name: columnName(c.Name), Source: c})
		if err := batch.Payload[i].AddJSON([]byte(everyType[i%len(everyType)].value), c.Type); err != nil {
			t.Fatal(err)
		}
	}
	for _, m := range merger.MetadataColumns() {
		if err := m.Values(&batch).AddJSON([]byte("null"), change.Type{}); err != nil {
			t.Fatal(err)
		}
	}
	s := newSegment(target, t.TempDir(), digest())
	t.Cleanup(s.close)
	batch.Rows = 1
	if err := s.add("piece", func(b *avro.Batch) error {
		if *b, batch = batch, (avro.Batch{}); b.Rows == 0 {
			return io.EOF
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	s.tables = []change.Name{{Schema: "d", Table: strings.Repeat("x", 80)}, {Schema: "d", Table: strings.Repeat("y", 80)}}
	w := &Warehouse{ledger: change.Name{Schema: "d", Table: "_millrace_ledger"}, Options: Options{Log: slog.New(slog.DiscardHandler)}}
	w.found.Store(&ledgerTable{epoch: "epoch"})
	w.Design = func(change.Name) Design { return Design{} }
	return w, &table{Target: target, segments: []*segment{s}, source: s, from: 9, replica: w.wanted(target)}
}

func sampleOf(t *testing.T, name string, w *Warehouse, tb *table) sample {
	s := new(script)
	if err := w.add(s, *tb); err != nil {
		t.Fatal(err)
	}
	out := sample{Name: name, Script: w.render(s, true), Tables: map[string][][2]string{}}
	describe := func(table change.Name, schema bq.Schema) {
		for _, f := range schema {
			out.Tables[table.String()] = append(out.Tables[table.String()], [2]string{f.Name, sqlType(f.Type)})
		}
	}
	describe(w.ledger, ledgerSchema)
	describe(tb.Staging, stagingSchema(tb.Columns))
	describe(tb.Replica, w.wanted(tb.Target).schema)
	if m := tb.move; m != nil {
		describe(m.copy, w.wanted(tb.Target).schema)
		describe(m.From.Replica, m.from.schema)
		describe(m.From.Staging, stagingSchema(m.staged))
	}
	describe(nextTable(tb.Replica, w.owner(tb.Target)), w.wanted(tb.Target).schema)
	for _, scratch := range tb.source.tables {
		describe(scratch, tb.source.loadSchema())
	}
	return out
}

func textOf(column int) string {
	var v avro.Vector
	sample := everyType[column%len(everyType)]
	_ = v.AddJSON([]byte(sample.value), sample.Type) // fixture has checked it
	return v.Text(0, sample.Type)
}

// moveOf brings the rows and the history of another table, which has the other setting for JSON, narrower decimals and other originals.
func moveOf(w *Warehouse, t *table) *move {
	t.Staged = t.Columns
	m := &move{Move: merger.Move{From: *t.Target, To: *t.Target, Origins: change.Unmoved(len(t.Columns)), History: true}, staged: t.Staged}
	m.From.Source.Table, m.From.Replica.Table, m.From.Staging.Table = "from", "from", "from_log"
	m.from = w.wanted(t.Target)
	for i, c := range t.Columns {
		switch f := m.from.schema[i]; {
		case c.Source.Kind.Dated():
			m.Origins[i].Original = ".0"
		case c.Source.Kind == change.JSON:
			f.Type = map[bool]bq.FieldType{true: bq.StringFieldType, false: bq.JSONFieldType}[w.JSON]
		case f.Type == bq.BigNumericFieldType:
			f.Type = bq.NumericFieldType
		}
	}
	return m
}

// loosen makes the table a loose one, with some more columns of text, and all that a round can do.
func loosen(w *Warehouse, t *table, adopted bool, names ...string) {
	for _, name := range append(names, merger.OrderColumn) {
		t.Columns = append(t.Columns, merger.Column{Name: name, Source: change.Column{Name: name, Type: change.Type{Kind: change.Text}}})
	}
	if t.Key == nil {
		t.Key = []int{len(t.Columns) - 1}
	}
	t.Columns = append(t.Columns, merger.Column{Name: merger.RoundColumn, Source: change.Column{Name: merger.RoundColumn, Type: change.Type{Kind: change.Int64}}})
	t.Loose, t.Logical, t.Adopted, t.Staged = true, true, adopted, t.Columns
	s := newSegment(t.Target, "", digest())
	s.tables = t.source.tables
	t.action, t.source, t.segments, t.replica = reconciling, s, []*segment{s}, w.wanted(t.Target)
	t.reconciliation = merger.Reconciliation{New: !adopted, Rekey: true, Retyped: []merger.Rename{{From: t.Columns[0].Name, To: merger.OrderColumn}}, Prunes: []merger.Prune{{Before: "m1", Suffix: " a", Floor: "m"}}}
}

// actions are all that a transaction can do to a table.
var actions = map[string]func(w *Warehouse, t *table){
	"merge":   func(_ *Warehouse, t *table) { t.action = merging },
	"replay":  func(_ *Warehouse, t *table) { t.action, t.before = merging, 99 },
	"restore": func(_ *Warehouse, t *table) { t.action, t.replica = merging, nil },
	"create":  func(_ *Warehouse, t *table) { t.action, t.replica = rebuilding, nil },
	"refill":  func(_ *Warehouse, t *table) { t.action, t.source.tables = rebuilding, nil },
	"alter": func(_ *Warehouse, t *table) {
		t.action, t.replica.schema = rebuilding, bq.Schema{{Name: "gone", Type: bq.IntegerFieldType}, {Name: "gone too", Type: bq.IntegerFieldType}}
	},
	"swap": func(_ *Warehouse, t *table) { t.action, t.replica.Unit = rebuilding, "another" },
	"move": func(w *Warehouse, t *table) {
		t.action, t.move = merging, moveOf(w, t)
		t.move.copy = change.Name{Schema: "d", Table: strings.Repeat("z", 90)}
	},
	"fill": func(w *Warehouse, t *table) {
		t.action, t.move = merging, moveOf(w, t)
		for i := range t.move.Origins {
			t.move.Origins[i] = change.Origin{Column: change.Added, Value: new(textOf(i))}
		}
	},
	"soft merge":  func(_ *Warehouse, t *table) { t.action, t.source.target.Mode = merging, merger.SoftDelete },
	"soft refill": func(_ *Warehouse, t *table) { t.action, t.source.target.Mode = rebuilding, merger.SoftDelete },
	"soft swap": func(_ *Warehouse, t *table) {
		t.action, t.replace, t.source.target.Mode = rebuilding, true, merger.SoftDelete
	},
	"reconcile":            func(w *Warehouse, t *table) { loosen(w, t, false) },
	"reconcile MySQL":      func(w *Warehouse, t *table) { loosen(w, t, true) },
	"reconcile PostgreSQL": func(w *Warehouse, t *table) { loosen(w, t, true, merger.LSNColumn) },
	"reconcile Oracle": func(w *Warehouse, t *table) {
		loosen(w, t, true, merger.SCNColumn, merger.RSIDColumn, merger.SSNColumn)
	},
	"clear":  func(w *Warehouse, t *table) { loosen(w, t, true); t.action = expiring },
	"drop":   func(_ *Warehouse, t *table) { t.action = dropping },
	"expire": func(_ *Warehouse, t *table) { t.action = expiring },
}

func TestCorpus(t *testing.T) {
	var all []int
	for i, v := range everyType {
		if v.Kind != change.JSON {
			all = append(all, i)
		}
	}
	var corpus []sample
	for keys, key := range map[string][]int{"no key": nil, "one column": {0}, "every type": all, "logical": all} {
		for i, design := range []Design{
			{}, {Partition: "changes", Unit: "DAY"}, {Partition: "changes", Unit: "YEAR"}, {Partition: "a.b", Unit: "HOUR"},
			{Partition: "1st", Unit: "MONTH", Cluster: []string{"s", "r"}},
		} {
			for action, prepare := range actions {
				w, tb := fixture(t, len(everyType), key)
				tb.Logical, tb.source.target.Logical = keys == "logical", keys == "logical"
				w.JSON, w.Design = i%2 == 1, func(change.Name) Design { return design }
				if tb.replica = w.wanted(tb.Target); (tb.replica.Partition == "") != (i == 0) {
					t.Fatalf("the design %v is not taken", design)
				}
				prepare(w, tb)
				corpus = append(corpus, sampleOf(t, fmt.Sprintf("%s, %s, design %d", action, keys, i), w, tb))
			}
		}
	}
	w, tb := fixture(t, len(everyType), nil)
	other := sampleOf(t, "the rest", w, tb)
	other.Script = w.readLedger() + ";\n" + countRows(tb.Replica) + ";\n" + renameColumn(tb.Staging, merger.Rename{From: "it's", To: "it's__old"})
	other.Script += ";\n" + widenColumn(tb.Staging, tb.Columns[0].Name, bq.NumericFieldType) + ";\n" + widenColumn(tb.Staging, tb.Columns[2].Name, bq.BigNumericFieldType)
	for i := range everyType {
		for _, match := range []change.Match{change.Exact, change.Padded, change.Caseless} {
			if match == change.Exact || everyType[i].Kind == change.Text {
				sql, _ := selectStatement(&merger.Selection{Target: tb.Target, Staged: int64(i % 2), Deletes: true, Any: []merger.Filter{{{Column: i, Match: match}}}})
				other.Script += ";\n" + sql
			}
		}
	}
	if *corpusPath == "" {
		return
	}
	data, err := json.Marshal(append(corpus, other))
	if err == nil {
		err = os.WriteFile(*corpusPath, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestScriptsFit(t *testing.T) {
	for _, columns := range []int{1, 17, 200, 1017} {
		for _, key := range [][]int{nil, {0}} {
			for action, prepare := range actions {
				w, tb := fixture(t, columns, key)
				prepare(w, tb)
				var source []change.Column
				for _, c := range tb.Columns {
					source = append(source, c.Source)
				}
				if length := len([]rune(sampleOf(t, action, w, tb).Script)); float64(length) > min(1, share(source))*maxScript {
					t.Errorf("to %s %d columns takes %d characters, more than its share", action, columns, length)
				}
			}
		}
	}
}

func TestTypes(t *testing.T) {
	var got []string
	for _, v := range everyType {
		got = append(got, sqlType(fieldType(v.Type)))
	}
	const want = "INT64 INT64 NUMERIC NUMERIC BOOL FLOAT64 FLOAT64 NUMERIC BIGNUMERIC STRING STRING STRING BYTES DATE DATETIME TIMESTAMP INTERVAL TIME"
	if strings.Join(got, " ") != want {
		t.Errorf("the types are %v", got)
	}
}
