package merger_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"millrace/change"
	"millrace/merger"
	"millrace/merger/dataflow"
	"millrace/merger/state"
	"millrace/merger/transform"
)

// script has every row pass through a function, whose body has it in row.
func (r *rig) script(body string) {
	source := "function f(text) { var row = JSON.parse(text); " + body + "; return JSON.stringify(row) }"
	r.options.Shaping.Transformed = func(change.Name) bool { return true }
	r.options.Shaping.Transform = transform.New(transform.Options{
		Function: "f", Timeout: time.Second, Now: r.options.Now, Log: r.options.Log,
		Load: func(context.Context) ([]transform.Source, error) {
			return []transform.Source{{Name: "f.js", Text: source}}, nil
		},
	})
}

func (r *rig) mode(mode state.Mode) { r.options.Mode = func(change.Name) state.Mode { return mode } }

func TestTransformOfForeignFiles(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		const body = `if (row.k == 2) return; if (row.k == 4) row._metadata_table = 'other'; if (row.k == 5) row._metadata_deleted = true;
			row.shout = row.secret.toUpperCase() + row._metadata_log_position; delete row.secret`
		r.script("if (row.k == 3 || row.k == 6) throw new Error('no'); " + body)
		row := func(place int64, k int) event {
			return at(place, "INSERT", k, text("secret", "s"), typed("big", "long", int64(1)<<62+1))
		}
		r.deliver("a.avro", row(1, 1), row(2, 2), row(3, 3), row(4, 4), row(5, 5), row(6, 6))
		l := r.drain()
		r.expect("SELECT k, shout, big FROM replica.t UNION ALL SELECT -k, shout, big FROM replica.other", "-4:S99:4611686018427387905 1:S96:4611686018427387905")
		target := l.Tables[change.Name{Schema: "s", Table: "t"}]
		if open := target.OpenLetters(); len(open) != 2 || !strings.Contains(open[0].Cause, "Error: no") || strings.Contains(fmt.Sprint(target.Staged), "secret") {
			r.Fatalf("the table is %+v", target)
		}

		r.script(body)
		r.deliver("b.avro", at(7, "DELETE", 6, text("secret", "s")))
		r.now = r.now.Add(2 * time.Hour)
		if l := r.drain(); l.Letters() > 0 {
			r.Fatalf("the letters are %+v", l.Tables[target.Source].Letters)
		}
		r.expect("SELECT k, big FROM replica.t", "1:4611686018427387905 3:4611686018427387905")
	})
}

func TestTransformOfARowWithAnEmptyPositionIsALetter(t *testing.T) {
	r := newDuckDB(t)
	r.script("row.v += '!'")
	file := r.encode("a.jsonl", at(0, "INSERT", 1, text("v", "a")))
	r.land("a.jsonl", regexp.MustCompile(`("log_position":)\d+`).ReplaceAll(file, []byte(`$1""`)))
	r.deliver("b.jsonl", at(1, "INSERT", 2, text("v", "b")))
	if l := r.drain(); l.Letters() != 1 {
		t.Errorf("there are %d dead letters", l.Letters())
	}
	r.expect("SELECT k, v FROM replica.t", "2:b!")
}

func TestFileWhoseRowsAllFailIsOneLetter(t *testing.T) {
	r := newDuckDB(t)
	r.script("throw 1")
	var events []event
	for k := range 150 {
		events = append(events, at(1, "INSERT", k))
	}
	r.deliver("a.jsonl", events...)
	if l := r.drain(); l.Letters() != 1 {
		t.Fatalf("there are %d letters", l.Letters())
	}
	r.script("")
	r.now = r.now.Add(2 * time.Hour)
	r.drain()
	r.expect("SELECT count(*) FROM replica.t", "150")
}

func TestTransformOfCapturesRows(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		r.script("row.twice = row.v * 2; if (row.k > 9) row._metadata_table = 'large'")
		a, b := pair("a", change.Int32, 0), pair("b", change.Int32, 0)
		r.start(a, b)
		for _, k := range []int{1, 2, 3, 10} {
			r.log(a, change.Insert, k, 1)
		}
		r.log(b, change.Insert, 11, 1)
		r.cut()
		r.drain()
		const both = "SELECT k, twice FROM replica.a UNION ALL SELECT k, twice FROM replica.large"
		r.expect(both, "10:2 11:2 1:2 2:2 3:2")

		// The backfill has a row that is deleted before it comes, and lacks 3 and 10.
		rank := r.event(a, change.BackfillBegun)
		r.log(a, change.Delete, 2, 1)
		r.cut()
		r.drain()
		r.backfill(a, rank, 1, 4)
		r.backfill(a, rank, 2, 4)
		r.event(a, change.BackfillDone)
		r.cut()
		r.drain()
		r.expect(both, "11:2 1:8")

		r.options.Shaping = dataflow.Shaping{}
		r.backfill(a, r.event(a, change.BackfillBegun), 7, 7)
		r.event(a, change.BackfillDone)
		r.event(b, change.Truncated)
		r.cut()
		if target := r.drain().Tables[a.Name]; target.Inferred || len(target.Columns) != 2 {
			r.Fatalf("with no transform, a backfill leaves %+v", target)
		}
		r.expect("SELECT k, v FROM replica.a UNION ALL SELECT k, v FROM replica.large", "7:7")
	})
}

func TestTransformThatComesLater(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		a := pair("a", change.Int32, 0)
		r.start(a)
		r.log(a, change.Insert, 1, 1)
		r.log(a, change.Insert, 2, 1)
		r.cut()
		r.drain()
		r.script("row.v = -row.v")
		r.log(a, change.UpdateInsert, 2, 2)
		r.cut()
		r.drain()
		r.expect("SELECT k, v FROM replica.a", "1:1 2:-2")
		r.event(a, change.Truncated)
		r.cut()
		r.drain()
		r.expect("SELECT count(*) FROM replica.a", "0")
	})
}

func TestSoftDelete(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		r.mode(state.SoftDelete)
		a, retyped := pair("a", change.Int32, 0), pair("a", change.Text, 0)
		r.start(a)
		for k := range 4 {
			r.log(a, change.Insert, k, k)
		}
		r.log(a, change.Delete, 0, 0)
		r.cut()
		r.drain()
		r.log(a, change.Delete, 1, 1)
		r.log(a, change.Insert, 0, 9)
		r.cut()
		r.drain()
		const all = "SELECT k, v, _metadata_deleted FROM replica.a"
		r.expect(all, "0:9:false 1:1:true 2:2:false 3:3:false")

		rank := r.event(a, change.BackfillBegun)
		r.backfill(a, rank, 0, 9)
		r.backfill(a, rank, 3, 4)
		r.event(a, change.BackfillDone)
		r.cut()
		r.drain()
		r.expect(all, "0:9:false 1:1:true 2:2:true 3:4:false")

		r.backfill(retyped, r.event(retyped, change.SchemaChanged, change.BackfillBegun), 1, "back")
		r.event(retyped, change.BackfillDone)
		r.cut()
		r.drain()
		r.expect(all, "0:9:true 1:back:false 2:2:true 3:4:true")
	})
}

func TestAppendOnlyAndStagingOnly(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		r.options.KeepStaging = time.Hour
		r.options.Mode = func(name change.Name) state.Mode {
			return map[string]state.Mode{"a": state.AppendOnly, "b": state.StagingOnly}[name.Table]
		}
		for _, table := range []*change.Table{pair("a", change.Int32, 0), pair("b", change.Int32, 0)} {
			rank := r.event(table, change.SchemaChanged, change.BackfillBegun)
			r.backfill(table, rank, 1, 1)
			r.backfill(table, rank, 2, 1)
			r.event(table, change.BackfillDone)
			r.log(table, change.UpdateInsert, 1, 2)
			r.log(table, change.Delete, 1, 2)
			r.event(table, change.Truncated)
		}
		r.cut()
		r.drain()
		r.now = r.now.Add(2 * time.Hour)
		if l := r.drain(); l.Tables[change.Name{Schema: "s", Table: "b"}].Exists {
			r.Error("a table that is only staged has a replica")
		}
		for _, table := range []string{"replica.a", "staging.b"} {
			r.expect("SELECT k, v, _metadata_change_type FROM "+table, "1:1:INSERT 1:2:DELETE 1:2:UPDATE-INSERT 2:1:INSERT")
		}
		r.expect("SELECT count(*) FROM staging.a", "0")
	})
}

func TestNamesAndIgnoredFields(t *testing.T) {
	r := newDuckDB(t)
	r.options.Names.ReplicaTable, r.options.Names.StagingTable = "{_metadata_table}_{region}", "{_metadata_table}_{region}"
	r.options.Shaping.Ignored = []string{"v", "_metadata_source"}
	r.deliver("a.avro", at(1, "INSERT", 1, text("region", `e"u`), text("v", "")), at(2, "INSERT", 2, text("region", "us"), text("v", "")))
	r.drain()
	r.expect(`SELECT k, _metadata_table, _metadata_primary_keys FROM replica."t_e""u"`, `1:t:["k"]`)
	r.expect("SELECT count(*) FROM information_schema.columns WHERE table_name = 't_us' AND column_name IN ('k', 'v', '_metadata_source')", "2")
}

// The tables are as the template leaves them: its types, no label, and a column that the source has dropped.
func (r *rig) templateTables(columns, values string, staged ...string) {
	const metadata = `_metadata_timestamp TIMESTAMP, _metadata_deleted BOOL, _metadata_log_file STRING, _metadata_log_position INT64, _metadata_change_type STRING`
	for _, sql := range []string{
		"CREATE SCHEMA " + r.options.Names.ReplicaDataset, "CREATE SCHEMA " + r.options.Names.StagingDataset,
		"CREATE TABLE replica.t (" + columns + ", " + metadata + ")", "CREATE TABLE staging.t (" + columns + ", " + metadata + ")",
		"INSERT INTO replica.t VALUES " + values, "INSERT INTO staging.t VALUES " + strings.Join(append(staged, values), ", "),
	} {
		r.query(sql)
	}
}

func TestForeignFilesContinueTheTemplatesTables(t *testing.T) {
	r := newBigQuery(t)
	row := func(k int, deleted bool) string {
		return fmt.Sprintf("(%d, '1999', b'a', TIMESTAMP_MILLIS(1000000000000), %t, 'bin.999998', 100, 'INSERT')", k, deleted)
	}
	r.templateTables("k INT64, y STRING, raw BYTES", row(1, false)+", "+row(2, false), row(3, true))
	now := func(place int64, k int) event {
		return at(place, "INSERT", k, typed("y", "int", 2024), text("raw", "62"), text("added", "x"))
	}
	r.deliver("a.avro", now(4, 1), now(6, 2), now(4, 3), now(4, 4))
	r.drain()
	r.expect("SELECT k, y, CAST(raw AS STRING), added FROM replica.t", "1:1999:a:<nil> 2:2024:b:x 4:2024:b:x")
}

func TestTransformThatComesAmidABackfill(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		a, retyped := pair("a", change.Int32, 0), pair("a", change.Text, 0)
		r.start(a)
		r.log(a, change.Insert, 9, 9)
		r.cut()
		r.drain()
		rank := r.event(retyped, change.SchemaChanged, change.BackfillBegun)
		r.backfill(retyped, rank, 1, "one")
		r.cut()
		r.drain()
		r.script("row.v += '!'")
		r.backfill(retyped, rank, 2, "two")
		r.event(retyped, change.BackfillDone)
		r.cut()
		if r.drain().Resyncs() != 1 {
			r.Fatal("the rows that were staged before are not asked for again")
		}
		rank = r.event(retyped, change.BackfillBegun)
		r.backfill(retyped, rank, 1, "one")
		r.backfill(retyped, rank, 2, "two")
		r.event(retyped, change.BackfillDone)
		r.cut()
		r.drain()
		r.expect("SELECT k, v FROM replica.a", "1:one! 2:two!")
	})
}

func TestAdoptedTableThatIsFirstTruncated(t *testing.T) {
	r := newBigQuery(t)
	r.templateTables("k INT64, v INT64", "(1, 1, CURRENT_TIMESTAMP(), FALSE, '', 0, 'INSERT')")
	r.script("")
	r.event(pair("t", change.Int32, 0), change.SchemaChanged, change.Started, change.Truncated)
	r.cut()
	r.drain()
	r.expect("SELECT count(*) FROM replica.t", "0")
}

func TestAdoptedKeyOfBytesIsNotContinued(t *testing.T) {
	r := newBigQuery(t)
	r.templateTables("k BYTES, v INT64", "(FROM_BASE64('0aff'), 1, CURRENT_TIMESTAMP(), FALSE, '', 0, 'INSERT')")
	e := at(1, "UPDATE-INSERT", 0)
	e.payload = []field{text("k", "0aff"), typed("v", "int", 2)}
	r.deliver("a.avro", e)
	if r.drain().Letters() != 1 {
		t.Error("the change is no dead letter")
	}
	table := pair("t", change.Int32, 0)
	table.Columns[0].Kind = change.Bytes
	r.start(table)
	r.cut()
	if r.drain().Resyncs() != 1 {
		t.Error("capture is not asked for a backfill")
	}
}

func TestSoftDeleteKeepsItsRowsWhenTheKeyBecomesATime(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		r.mode(state.SoftDelete)
		const day = int64(86400_000_000)
		days, times := pair("a", change.Int32, 0), pair("a", change.Int32, 0)
		days.Columns[0].Kind, times.Columns[0].Kind = change.Date, change.DateTime
		r.start(days)
		r.log(days, change.Insert, day, 1)
		r.log(days, change.Insert, 2*day, 2)
		r.log(days, change.Delete, 2*day, nil)
		r.cut()
		r.drain()
		r.backfill(times, r.event(times, change.SchemaChanged, change.BackfillBegun), day, 1)
		r.event(times, change.BackfillDone)
		r.cut()
		r.drain()
		r.expect("SELECT EXTRACT(DAY FROM k), v, _metadata_deleted FROM replica.a", "2:1:false 3:2:true")
	})
}

func TestValueThatItsDeclaredTypeDoesNotHoldIsALetter(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		r.script(`if (row.k == 2) row.v = "12,50"`)
		a := pair("a", change.Int32, 0)
		r.start(a)
		r.log(a, change.Insert, 1, 1)
		r.log(a, change.Insert, 2, 2)
		r.cut()
		table := r.drain().Tables[a.Name]
		if letters := table.OpenLetters(); len(letters) != 1 || !strings.Contains(letters[0].Cause, "the column v is of the type int32") {
			r.Fatalf("the letters are %+v", letters)
		}
		letter := table.OpenLetters()[0]
		record, err := r.options.Queue.Read(r.Context(), letter.ID)
		must(r.T, err)
		edited := strings.Replace(string(record), `"v": 2`, `"v": "12,50"`, 1)
		if err := merger.CheckRecord([]byte(edited), table, letter); err == nil || !strings.Contains(err.Error(), "v must be of the type int32") {
			r.Errorf("the edit gives %v", err)
		}
		r.script("")
		r.replay(letter, `"v": 2`, `"v": "12"`)
		r.drain()
		r.expect("SELECT sum(v) FROM replica.a", "13")
	})
}

// A custom list of ignored fields has every file read row by row.
func TestBothWaysOfReadingAgree(t *testing.T) {
	t.Parallel()
	var replicas []string
	for _, ignored := range [][]string{nil, dataflow.IgnoredFields()} {
		r := newDuckDB(t)
		r.options.Shaping.Ignored = ignored
		for i, source := range []string{"mysql", "postgresql"} {
			for j, events := range tell(rand.New(rand.NewPCG(1, 2)), source, source, "k").files {
				r.deliver(fmt.Sprint(i, "/", j, ".avro"), events...)
			}
		}
		r.drain()
		// The order ends with a hash, which each way takes of its own.
		const columns = "SELECT COLUMNS(c -> c <> '_metadata_order' AND c <> '_metadata_batch'), _metadata_order[:-13] FROM staging."
		replicas = append(replicas, r.query(columns+"mysql")+r.query(columns+"postgresql"))
	}
	if len(replicas[0]) < 1000 || replicas[0] != replicas[1] {
		t.Errorf("by columns staging has\n%s\nand by rows\n%s", replicas[0], replicas[1])
	}
}
