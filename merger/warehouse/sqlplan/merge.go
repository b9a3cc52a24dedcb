package sqlplan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/merger/warehouse"
)

// Merge returns the statements of that step.
func (r *Renderer) Merge(m warehouse.Merge) []string {
	switch {
	case r.Replica.Retention == warehouse.EveryVersion:
		return r.mergeVersions(m)
	case len(r.Replica.Key) == 0:
		return r.mergeKeyless(m)
	case r.Replica.Retention == warehouse.EveryChange:
		return []string{r.Insert() + r.Appended(m)}
	case r.Replica.Retention == warehouse.DeletedRowsToo:
		return r.Upsert(Upsert{Rows: r.LastValues(m, r.Changes(m)), ReadsHistory: m.Rows.Round > 0, Settled: true})
	case m.Rows.Round > 0:
		return r.Upsert(Upsert{Rows: r.latestUnlessDeleted(m), Changes: r.Changes(m)})
	case m.Distinct:
		return r.Upsert(Upsert{Rows: r.Changes(m), Changes: r.Changes(m)})
	case r.RowID != nil:
		return r.Upsert(Upsert{Rows: r.latestByID(m), Changes: r.Changes(m)})
	}
	return r.Upsert(Upsert{Rows: r.latest(r.Changes(m)), Changes: r.Changes(m)})
}

// Contents selects what a merge would leave in an empty replica, by the names of its columns.
func (r *Renderer) Contents(m warehouse.Merge) string {
	s, rows, condition := r.Numbered("s"), r.Changes(m), ""
	switch {
	case len(r.Replica.Key) == 0:
		identity := TermList(r.Identity(s))
		rows = fmt.Sprintf("SELECT s.*, ROW_NUMBER() OVER (PARTITION BY %[1]s ORDER BY %[2]s, s.o) AS n,"+
			" SUM(CASE WHEN %[2]s THEN 1 ELSE 0 END) OVER (PARTITION BY %[1]s) AS deletes FROM (%[3]s) s", identity, s.Deleted, rows)
		condition = "NOT " + s.Deleted + " AND s.n > s.deletes"
	case r.Replica.Retention == warehouse.EveryChange:
		rows = r.distinct(m)
	case r.Replica.Retention == warehouse.DeletedRowsToo:
		rows = r.fillDeletes("SELECT s.*, 1 AS staged FROM (" + rows + ") s")
	case m.Rows.Round > 0:
		rows, condition = r.latestUnlessDeleted(m), "NOT "+s.Deleted
	case m.Distinct:
		condition = "NOT " + s.Deleted
	default:
		rows, condition = r.latest(rows), "NOT "+s.Deleted
	}
	return "SELECT " + r.named(s) + " FROM (" + rows + ") s" + where(condition)
}

// Fill splits a merge into an empty replica in two, which costs less than Contents. The query selects
// the backfill, whose keys are known to differ. It is empty if there is no such backfill.
func (r *Renderer) Fill(m warehouse.Merge) (query string, rest warehouse.Merge) {
	m.Repeats = false
	if len(m.Rows.Backfills) != 1 || m.Distinct || r.Replica.OrderBy != warehouse.SequenceColumn || m.Lossy() || r.Replica.Retention == warehouse.EveryVersion {
		return "", m
	}
	backfill := fmt.Sprintf("g.%s = %d", warehouse.SequenceColumn, m.Rows.Backfills[0])
	query = "SELECT " + r.project("g", m.Values).List() + " FROM " + r.staged(m.Values, m.Rows) + " g WHERE " + backfill
	m.Rows.Backfills, m.Repeats = nil, m.Rows.From < m.Rows.Backfills[0]
	return query, m
}

// Changes selects a merge's rows, with numbered columns.
func (r *Renderer) Changes(m warehouse.Merge) string { return r.changesWith(m, "") }

// Located is Changes with the columns of RowID, as id0, id1 and so on.
func (r *Renderer) Located(m warehouse.Merge) string {
	return r.changesWith(m, ", "+List(r.RowID, func(i int, column string) string { return fmt.Sprintf("g.%s AS id%d", column, i) }))
}

func (r *Renderer) changesWith(m warehouse.Merge, more string) string {
	return "SELECT " + r.project("g", m.Values).numbered() + more + " FROM " + r.staged(m.Values, m.Rows) + " g" + where(Selects("g", m.Rows), r.from("g", m.Rows.Origins), r.Convertible("g", m.Values))
}

// history selects all of staging as Changes does, but for the deletes that have expired and lost their values.
func (r *Renderer) history(m warehouse.Merge) string {
	return fmt.Sprintf("SELECT %s FROM %s g WHERE %s OR NOT g.%s OR g.%s IS NOT NULL", r.project("g", m.Values).numbered(),
		r.staged(m.Values, warehouse.Rows{}), Selects("g", m.Rows), warehouse.DeletedColumn, warehouse.UUIDColumn)
}

func (r *Renderer) staged(values []warehouse.Value, rows warehouse.Rows) string {
	if r.Staged == nil {
		return r.Table(r.Staging)
	}
	var columns []warehouse.Column
	for _, v := range values {
		columns = append(columns, slices.DeleteFunc(slices.Clone(v.From), func(c warehouse.Column) bool { return c.Name == warehouse.TimeColumn })...)
	}
	if rows.Missing != "" {
		columns = append(columns, warehouse.Column{Name: rows.Missing, Type: change.Missing.Type})
	}
	return r.Staged(warehouse.WithMetadata(columns), rows)
}

// from holds for the rows of some origins. It is empty for all.
func (r *Renderer) from(alias string, origins warehouse.Origins) string {
	schemas := map[string][]string{}
	for _, name := range origins {
		schemas[name.Table] = append(schemas[name.Table], r.Text(name.Schema))
	}
	var alternatives []string
	for _, table := range slices.Sorted(maps.Keys(schemas)) {
		alternatives = append(alternatives, fmt.Sprintf("%[1]s.%[2]s = %[3]s AND %[1]s.%[4]s IN (%[5]s)",
			alias, warehouse.TableColumn, r.Text(table), warehouse.SchemaColumn, strings.Join(schemas[table], ", ")))
	}
	if alternatives == nil {
		return ""
	}
	return "(" + strings.Join(alternatives, " OR ") + ")"
}

// inPlace holds for a staged row that is partial, and changes a row in place. The name of the column that marks those needs no quotes.
func inPlace(alias, missing string) string {
	return fmt.Sprintf("(%[1]s.%[2]s IS NOT NULL AND %[1]s.%[3]s IN ('%[4]s', '%[5]s'))", alias, missing, warehouse.ChangeTypeColumn, change.Update, change.Fetch)
}

// Selects holds for the staged rows that a merge covers, whatever their origins. Marks are not among them, since they have no read method.
func Selects(alias string, rows warehouse.Rows) string {
	if rows.FirstRound > 0 {
		return fmt.Sprintf("%s.%s BETWEEN %d AND %d", alias, warehouse.RoundColumn, rows.FirstRound, rows.Round)
	} else if rows.Round > 0 {
		return fmt.Sprintf("%s.%s = %d", alias, warehouse.RoundColumn, rows.Round)
	}
	sequence := alias + "." + warehouse.SequenceColumn
	condition := fmt.Sprintf("%s >= %d", sequence, rows.From)
	if rows.Through > 0 {
		condition += fmt.Sprintf(" AND %s <= %d", sequence, rows.Through)
	}
	if rows.SkipsDeletes {
		condition += " AND NOT " + alias + "." + warehouse.DeletedColumn
	}
	if rows.Missing != "" && rows.Updates {
		condition += " AND " + inPlace(alias, rows.Missing)
	} else if rows.Missing != "" {
		condition += " AND NOT " + inPlace(alias, rows.Missing)
	}
	logged := alias + "." + warehouse.ReadMethodColumn + " NOT LIKE '%backfill%'"
	if len(rows.Backfills) == 0 {
		return condition + " AND " + logged
	}
	backfills := List(rows.Backfills, func(_ int, n int64) string { return strconv.FormatInt(n, 10) })
	return fmt.Sprintf("%s AND (%s IN (%s) OR %s)", condition, sequence, backfills, logged)
}

// latest keeps each key's last row.
func (r *Renderer) latest(rows string) string {
	return fmt.Sprintf("SELECT * FROM (SELECT s.*, ROW_NUMBER() OVER (PARTITION BY %s ORDER BY s.o DESC) AS n FROM (%s) s) s WHERE s.n = 1",
		TermList(r.Identity(r.Numbered("s"))), rows)
}

// latestByID is latest, but it sorts only keys, and reads staging again for the rest of the rows.
func (r *Renderer) latestByID(m warehouse.Merge) string {
	ids := List(r.RowID, func(i int, _ string) string { return fmt.Sprint("s.id", i) })
	return fmt.Sprintf("SELECT * FROM (%[1]s) s WHERE (%[2]s) IN (SELECT DISTINCT ON (%[3]s) %[2]s FROM (%[1]s) s ORDER BY %[3]s, s.o DESC)",
		r.Located(m), ids, TermList(r.Identity(r.Numbered("s"))))
}

// Tombstones selects the deletes of the rounds before a merge's, as Changes does. Only their keys are read.
func (r *Renderer) Tombstones(m warehouse.Merge) string {
	tombstone := r.project("g", m.Values)
	for i, c := range r.Replica.All() {
		if c.Name != warehouse.OriginalColumn && !slices.ContainsFunc(r.Replica.Key, func(p warehouse.KeyPart) bool { return p.Index == i }) {
			tombstone.Values[i] = r.null(c)
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s g WHERE g.%s AND COALESCE(g.%s, 0) < %d", tombstone.numbered(), r.Table(r.Staging), warehouse.DeletedColumn, warehouse.RoundColumn, m.Rows.Round)
}

// latestUnlessDeleted leaves out the keys for which staging has a later delete.
func (r *Renderer) latestUnlessDeleted(m warehouse.Merge) string {
	rows := fmt.Sprintf("SELECT s.*, 0 AS tombstone FROM (%s) s UNION ALL SELECT s.*, 1 FROM (%s) s", r.Changes(m), r.Tombstones(m))
	return fmt.Sprintf("SELECT * FROM (SELECT s.*, ROW_NUMBER() OVER (PARTITION BY %s ORDER BY s.o DESC, s.tombstone) AS n FROM (%s) s) s WHERE s.n = 1 AND s.tombstone = 0",
		TermList(r.Identity(r.Numbered("s"))), rows)
}

// LastValues selects what a replica that keeps deleted rows should hold, for the keys that a query has.
func (r *Renderer) LastValues(m warehouse.Merge, keys string) string {
	among := func(row Row) string {
		return " WHERE EXISTS (SELECT 1 FROM (" + keys + ") k WHERE " + r.Same(r.Numbered("k"), row) + ")"
	}
	staged := "SELECT " + outer + ".*, 1 AS staged FROM (" + r.Changes(m) + ") " + outer
	if m.Rows.Round > 0 { // a row's last values may have come in an earlier round
		staged = "SELECT " + outer + ".*, 1 AS staged FROM (" + r.history(m) + ") " + outer
	}
	if m.Rows.Round > 0 || keys != r.Changes(m) {
		staged += among(r.Numbered(outer))
	}
	stored := r.Stored(outer)
	return r.fillDeletes(staged + " UNION ALL SELECT " + stored.numbered() + ", 0 FROM " + r.Table(r.Replica.Name) + " " + outer + among(stored))
}

// fillDeletes keeps each key's last row. If that is a delete, its NULLs are filled from the key's last row that is
// none, or else from the replica's. The rows have a column staged, which is 0 for the replica's.
func (r *Renderer) fillDeletes(rows string) string {
	s := r.Numbered("s")
	identity := TermList(r.Identity(s))
	filled := r.row(s.Order, func(i int, c warehouse.Column) string {
		last := "FIRST_VALUE(" + s.Values[i] + ") OVER fullest"
		switch {
		case c.Name == warehouse.OriginalColumn: // a delete's may cover only its key
			return fmt.Sprintf("CASE WHEN %s THEN COALESCE(%s, %s) ELSE %[3]s END", s.Deleted, last, s.Values[i])
		case i < len(r.Replica.Columns):
			return fmt.Sprintf("CASE WHEN %s THEN COALESCE(%s, %s) ELSE %[2]s END", s.Deleted, s.Values[i], last)
		}
		return s.Values[i]
	})
	return fmt.Sprintf("SELECT * FROM (SELECT %[1]s, ROW_NUMBER() OVER (PARTITION BY %[2]s ORDER BY s.o DESC, s.staged DESC) AS n FROM (%[3]s) s"+
		" WINDOW fullest AS (PARTITION BY %[2]s ORDER BY %[4]s, CASE WHEN %[4]s THEN s.staged ELSE 0 END, s.o DESC)) s WHERE s.n = 1",
		filled.numbered(), identity, rows, s.Deleted)
}

// distinct selects a merge's rows, each once.
func (r *Renderer) distinct(m warehouse.Merge) string {
	if m.Rows.Round > 0 {
		return r.latest(r.Changes(m))
	}
	return r.Changes(m)
}

// Appended selects the rows that a merge adds to a replica that has every change.
func (r *Renderer) Appended(m warehouse.Merge) string {
	s := r.Numbered(outer)
	statement := "SELECT " + s.List() + " FROM (" + r.distinct(m) + ") " + outer
	if !m.Repeats {
		return statement
	}
	return fmt.Sprintf("%s WHERE NOT EXISTS (SELECT 1 FROM %s r WHERE r.%s = %s)", statement, r.Table(r.Replica.Name), warehouse.OrderColumn, s.Order)
}

// mergeKeyless adds the new copies of rows. Each delete then cancels the oldest copy of its row.
func (r *Renderer) mergeKeyless(m warehouse.Merge) []string {
	s, stored, table := r.Numbered("s"), r.Stored("r"), r.Table(r.Replica.Name)
	deletes := "FROM (" + r.Changes(m) + ") s WHERE " + s.Deleted
	anyDelete := "SELECT 1 FROM " + r.staged(nil, m.Rows) + " g" + where(Selects("g", m.Rows), "g."+warehouse.DeletedColumn)
	identity := r.Identity(s)
	labels := Labels("d", identity)
	counts := fmt.Sprintf("SELECT %[1]s, COUNT(*) AS deletes FROM (SELECT %[2]s %[3]s) d GROUP BY %[1]s", TermList(labels), Labelled(identity), deletes)
	copies := fmt.Sprintf("SELECT r.%s AS id, d.deletes, ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s) AS n FROM %s r JOIN (%s) d ON %s",
		warehouse.UUIDColumn, TermList(labels), stored.Order, table, counts, Equal(r.Identity(stored), labels))
	return []string{
		r.Insert() + "SELECT " + s.List() + " FROM (" + r.Changes(m) + ") s WHERE NOT " + s.Deleted,
		fmt.Sprintf("DELETE FROM %s WHERE EXISTS (%s) AND %s IN (SELECT c.id FROM (%s) c WHERE c.n <= c.deletes)", table, anyDelete, warehouse.UUIDColumn, copies),
	}
}
