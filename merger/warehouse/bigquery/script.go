package bigquery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// script is the statements of one commit. A transaction cannot hold DDL, so that
// comes first. It rests only on staging and the scratch tables, and can be repeated once the tables have been looked at again.
type script struct {
	variables, copies, ddl, dml, after []string
	// renames is true if it renames a column or a table, so that its own text cannot be repeated.
	renames bool
}

const statementEnd = ";\n"

func (w *Warehouse) render(s *script, compact bool) string {
	var statements []string
	for _, name := range s.variables {
		statements = append(statements, "DECLARE "+name+" ARRAY<DATE>")
	}
	if len(s.copies)+len(s.ddl) > 0 {
		statements = slices.Concat(statements, []string{w.fence()}, s.copies, s.ddl)
	}
	statements = append(append(statements, "BEGIN TRANSACTION", w.fence()), s.dml...)
	if statements = append(statements, w.appendEntries()); compact {
		statements = append(statements, w.compactLedger())
	}
	return strings.Join(slices.Concat(statements, []string{"COMMIT TRANSACTION"}, s.after), statementEnd)
}

// add adds all that a table needs. Its rows enter staging last, since the replica's statements read both.
func (w *Warehouse) add(s *script, t table) (err error) {
	wanted, steps := w.wanted(t.Source, &t.Replica), t.Steps
	s.dml = append(s.dml, t.renderer(wanted).StagingRows(&t.Staging)...)
	switch {
	case t.Drop:
		s.ddl = append(s.ddl, dropTable(t.Replica.Name))
	case t.Rebuild != nil:
		err = w.addRebuild(s, &t, wanted, t.renderer(wanted).Contents(*t.Rebuild))
		t.replica = wanted
	case t.Reshape != nil:
		err = w.addReshape(s, &t, wanted)
	case t.replica == nil && t.TouchesReplica():
		err, steps = w.addRestore(s, &t, wanted), nil
	}
	r := t.renderer(cmp.Or(t.replica, wanted))
	for _, step := range steps {
		m, _ := step.(warehouse.Merge)
		if carry, ok := step.(warehouse.Carry); ok {
			m = carry.Merge
		}
		r.Upsert = func(u sqlplan.Upsert) []string { return t.upsert(s, r, m, u) }
		s.dml = append(s.dml, r.Step(step)...)
	}
	for _, segment := range t.segments {
		if len(segment.tables) > 0 {
			s.dml = append(s.dml, fmt.Sprintf("INSERT INTO %s (%s) %s", quoteTable(t.Staging.Name), sqlplan.Names(dialect{}, segment.columns), segment.loaded(segment.columns, false)))
		}
	}
	return err
}

func nextTable(replica change.Name, owner string) change.Name {
	return change.Name{Schema: replica.Schema, Table: reservedPrefix + "next_" + digest(owner)}
}

// addRestore makes a replica that someone has dropped. It gets its name only after
// the commit: another attempt that found it would merge the batch into it again.
func (w *Warehouse) addRestore(s *script, t *table, wanted *shape) error {
	if t.Restore == nil {
		return errGone(t.Replica.Name)
	}
	next := nextTable(t.Replica.Name, w.owner(t.Source))
	s.ddl = append(s.ddl, dropTable(next), wanted.create(next, w.owner(t.Source), t.renderer(wanted).Contents(*t.Restore)))
	s.after = append(s.after, renameTable(next, t.Replica.Name.Table))
	return nil
}

func errGone(table change.Name) error {
	return &change.Problem{Cause: table.String() + " is gone", Fix: "restore it with BigQuery's time travel, with its labels"}
}

func (s *shape) create(name change.Name, owner, rows string) string {
	return fmt.Sprintf("CREATE OR REPLACE TABLE %s%s OPTIONS (labels = [(%s, %s)]) AS %s", quoteTable(name), s.clauses(), quoteText(label), quoteText(owner), rows)
}

// addRebuild gives the replica the rows of a query. It keeps the table where it can, for a new one has none of the old one's grants and policies.
func (w *Warehouse) addRebuild(s *script, t *table, wanted *shape, rows string) error {
	old, name, owner := t.replica, t.Replica.Name, w.owner(t.Source)
	switch {
	case old == nil:
		s.ddl = append(s.ddl, wanted.create(name, owner, rows))
	case !t.replace:
		s.ddl = append(s.ddl, alterColumns(name, old, wanted)...)
		s.dml = append(s.dml, "TRUNCATE TABLE "+quoteTable(name), t.renderer(wanted).Insert()+rows)
		wanted.Design = old.Design
	case t.guarded || old.tagged():
		return &change.Problem{
			Cause: name.String() + " must be replaced, and the new table would not have its policy tags or row access policies",
			Fix:   "revoke read access to the dataset, drop that table, and wait until Millrace has created the new one. Then add its policies and restore the access",
		}
	case wanted.sameDesign(old):
		s.ddl = append(s.ddl, wanted.create(name, owner, rows))
	default: // BigQuery replaces no table with one of another design
		next := nextTable(name, owner)
		s.renames = true
		s.ddl = append(s.ddl, dropTable(next), wanted.create(next, owner, rows), dropTable(name), renameTable(next, name.Table))
	}
	return nil
}
