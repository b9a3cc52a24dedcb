package duckdb

import (
	"fmt"
	"strings"
	"testing"

	"millrace/merger/warehouse"
)

// wide lists something for each of enough columns that their append takes more memory than all else in a commit.
func wide(item string) string {
	var items []string
	for i := range 24 {
		items = append(items, strings.ReplaceAll(item, "#", fmt.Sprint(i)))
	}
	return strings.Join(items, ", ")
}

// appendRows commits the rows from one number to before another. If the limit is set, DuckDB has only that much memory for the commit.
func appendRows(t *testing.T, w *Warehouse, first, end int, limit string) error {
	x, err := w.begin(t.Context())
	must(t, err)
	defer x.rollback()
	must(t, x.exec(fmt.Sprintf("INSERT INTO t SELECT n, %s FROM range(%d, %d) r(n)", wide("'text that is long ' || n"), first, end)))
	if limit != "" {
		if err := x.exec("SET memory_limit = '" + limit + "'"); err != nil {
			return err
		}
	}
	return x.commit([]warehouse.Entry{{Name: "progress", Revision: int64(end), State: "{}"}})
}

// Where a commit runs out of memory depends on the limit, so the test tries many.
func TestCommitThatFailsForMemoryLeavesNoDamage(t *testing.T) {
	const batch = 5000
	o := Options{Dir: t.TempDir(), Memory: 1e9}
	w, err := Open(t.Context(), o)
	must(t, err)
	defer func() { must(t, w.Close()) }()
	exec := func(statement string) {
		must(t, w.with(t.Context(), func(c *conn) error { return c.exec(statement) }))
	}
	exec("CREATE TABLE t (n BIGINT, " + wide("c# VARCHAR") + ")")
	must(t, appendRows(t, w, 0, batch, ""))
	rows, failures := batch, 0
	check := func(when string) {
		t.Helper()
		var got collected
		must(t, w.Query(t.Context(), "SELECT count(*), count(DISTINCT n), count_if(list_distinct(["+wide("c#")+"]) = ['text that is long ' || n]) FROM t", &got))
		if want := strings.Repeat(fmt.Sprint(rows, " "), 3); got.String() != want {
			t.Fatalf("%s, the rows, the different ones and the whole ones are %s, want %s", when, got.String(), want)
		}
	}
	for kilobytes := 5400; kilobytes < 9000; kilobytes += 500 {
		err := appendRows(t, w, rows, rows+batch, fmt.Sprint(kilobytes, "KB"))
		exec("SET memory_limit = '1GB'")
		if err != nil {
			if strings.Contains(err.Error(), "Failed to commit") {
				failures++
			}
			if entries, err := w.Entries(t.Context()); err != nil {
				t.Fatal(err)
			} else if entries[0].Revision == int64(rows) { // a commit may work, and its checkpoint fail
				must(t, appendRows(t, w, rows, rows+batch, ""))
			}
		}
		rows += batch
		check(fmt.Sprintf("after a commit in %d KB", kilobytes))
	}
	if t.Logf("%d commits failed for memory", failures); failures == 0 {
		t.Fatal("the test needs some")
	}
	must(t, w.Close())
	w, err = Open(t.Context(), o)
	must(t, err)
	check("after a restart")
}
