package duckdb

import (
	"fmt"
	"strings"

	"millrace/merger"
)

// Merge implements merger.Tx.
func (tx *tx) Merge(t *merger.Target, from int64) error {
	if len(t.Key) == 0 {
		return tx.exec(keylessStatements(t, from)...)
	}
	insert, err := tx.insertLatest(t, from)
	if err != nil {
		return err
	}
	// An UPDATE would have the next checkpoint write anew each row group that it touched.
	return tx.exec(findLatest(t, from), fmt.Sprintf("DELETE FROM %s r USING %s l WHERE %s", quoteTable(t.Replica), latest, hasKey(t, "r")), insert)
}

// Rebuild implements merger.Tx.
func (tx *tx) Rebuild(t *merger.Target) error {
	if err := tx.admitAnew(t); err != nil {
		return err
	}
	statements, from := append([]string{dropStatement(t)}, createTable(t.Replica, t.AllColumns())...), t.Base+1
	backfill := "INSERT INTO " + quoteTable(t.Replica) + " SELECT * FROM " + staged(t, fmt.Sprintf("%s = %d", merger.SequenceColumn, t.Base))
	if len(t.Key) == 0 {
		return tx.exec(append(append(statements, backfill), keylessStatements(t, from)...)...)
	}
	insert, err := tx.insertLatest(t, from)
	if err != nil {
		return err
	}
	return tx.exec(append(statements, findLatest(t, from), backfill+" b ANTI JOIN "+latest+" l ON "+hasKey(t, "b"), insert)...)
}

// staged selects the replica's columns from some rows of staging.
func staged(t *merger.Target, condition string) string {
	return fmt.Sprintf("(SELECT %s FROM %s WHERE %s)", columnNames(t), quoteTable(t.Staging), condition)
}

func logged(t *merger.Target, from int64) string {
	return staged(t, fmt.Sprintf("%s >= %d AND NOT contains(%s, 'backfill')", merger.SequenceColumn, from, merger.ReadMethodColumn))
}

// latest holds the key and the sequence of each row's last change. It keeps whole rows out of
// memory, and it tells DuckDB how few they are, which would otherwise hash the replica.
const latest = "temp.main.latest"

// findLatest fills it from a sequence on, leaving out the changes that the replica is past.
// Few of its row groups reach that sequence, and no other is read.
func findLatest(t *merger.Target, from int64) string {
	var keys []string
	for i, e := range identity(t) {
		keys = append(keys, fmt.Sprintf("%s AS k%d", e.of("s"), i))
	}
	return fmt.Sprintf(`CREATE OR REPLACE TEMP TABLE latest AS SELECT max(s.%[1]s) AS sequence, %[2]s
		FROM %[3]s s ANTI JOIN (FROM %[4]s WHERE %[1]s >= %[5]d) r ON %[6]s AND r.%[1]s >= s.%[1]s GROUP BY %[7]s`,
		merger.SequenceColumn, strings.Join(keys, ", "), logged(t, from), quoteTable(t.Replica), from, sameRow(t, "r", "s"), grouping(t, "s"))
}

// hasKey holds for a row with the key of l, which is a row of latest.
func hasKey(t *merger.Target, alias string) string {
	var same []string
	for i, e := range identity(t) {
		same = append(same, fmt.Sprintf("%s%sl.k%d", e.of(alias), e.equals(), i))
	}
	return strings.Join(same, " AND ")
}

// survivors are the rows that those changes leave, among some of staging. The rows that
// a foreign key has changed share their sequence, so it takes the key as well to find one.
func survivors(t *merger.Target, condition string) string {
	return fmt.Sprintf("SELECT c.* FROM %s c SEMI JOIN %s l ON c.%s = l.sequence AND %s",
		staged(t, condition+" AND NOT "+merger.DeletedColumn), latest, merger.SequenceColumn, hasKey(t, "c"))
}

// insertLatest adds them to the replica.
//
// DuckDB gives a statement as many threads as its table has committed row groups. So
// the first large batch of a table is read by several scans, into memory, and written from there.
func (tx *tx) insertLatest(t *merger.Target, from int64) (string, error) {
	insert, added := "INSERT INTO "+quoteTable(t.Replica)+" ", tx.staged[t.Staging]
	plain := insert + survivors(t, fmt.Sprintf("%s >= %d", merger.SequenceColumn, from))
	if min(added.rows, t.Last-from) < 8*rowGroup || added.bytes > 2*tx.warehouse.memory {
		return plain, nil
	}
	if err := tx.endFeed(); err != nil {
		return "", err
	}
	large, err := tx.strings(fmt.Sprintf("SELECT table_name FROM duckdb_tables() WHERE schema_name = %s AND table_name = %s AND estimated_size >= %d",
		quoteText(t.Staging.Schema), quoteText(t.Staging.Table), rowGroup))
	if err != nil || len(large) > 0 {
		return plain, err
	}
	var scans []string
	for first, step := from, (t.Last-from)/tx.warehouse.writers(t)+1; first <= t.Last; first += step {
		scans = append(scans, survivors(t, fmt.Sprintf("%s BETWEEN %d AND %d", merger.SequenceColumn, first, first+step-1)))
	}
	return insert + "WITH survivors AS MATERIALIZED (" + strings.Join(scans, " UNION ALL ") + ") FROM survivors", nil
}

// keylessStatements have each delete cancel the oldest copy of its row. All the
// copies of such rows are taken out, and the survivors put back.
func keylessStatements(t *merger.Target, from int64) []string {
	changes, replica := logged(t, from), quoteTable(t.Replica)
	deletes := fmt.Sprintf("(SELECT * FROM %s WHERE %s)", changes, merger.DeletedColumn)
	hit := fmt.Sprintf("EXISTS (SELECT 1 FROM %s s WHERE %s)", deletes, sameRow(t, "r", "s"))
	return []string{
		fmt.Sprintf(`CREATE TEMP TABLE survivors AS
			SELECT * FROM (SELECT * FROM %[1]s r WHERE %[2]s UNION ALL SELECT * FROM %[3]s) c
			QUALIFY NOT %[4]s AND row_number() OVER (PARTITION BY %[5]s ORDER BY %[4]s, %[6]s) > count_if(%[4]s) OVER (PARTITION BY %[5]s)`,
			replica, hit, changes, merger.DeletedColumn, grouping(t, "c"), merger.SequenceColumn),
		fmt.Sprintf("DELETE FROM %s r WHERE %s", replica, hit),
		fmt.Sprintf("INSERT INTO %s SELECT * FROM temp.main.survivors", replica),
		"DROP TABLE temp.main.survivors",
	}
}
