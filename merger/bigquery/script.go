package bigquery

import (
	"fmt"
	"slices"
	"strings"

	"millrace/change"
)

// script is the statements of one turn. A transaction cannot hold DDL, so that
// comes first. It rests only on staging and the scratch tables, and can be repeated.
type script struct {
	variables, copies, ddl, dml, after []string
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
func (w *Warehouse) add(s *script, t table) error {
	if t.moves() {
		if err := w.addMove(s, &t); err != nil {
			return err
		}
	}
	if t.move != nil && t.move.History {
		s.dml = append(s.dml, t.move.history(t.Target))
	}
	if t.move != nil && t.move.Purges() && t.action != dropping && t.replica != nil {
		s.dml = append(s.dml, purge(t.Target))
	}
	variable := fmt.Sprintf("%sdays_%d", reservedPrefix, len(s.variables))
	switch t.action {
	case reconciling:
		if err := w.addReconcile(s, &t, variable); err != nil {
			return err
		}
	case merging:
		if t.replica == nil {
			if err := w.addRestore(s, &t); err != nil {
				return err
			}
			break
		}
		statements := replica{segment: t.source, shape: t.replica}.merge(t.from, t.from <= t.before, variable)
		if s.dml = append(s.dml, statements...); len(statements) > 1 {
			s.variables = append(s.variables, variable)
		}
	case rebuilding:
		if err := w.addRebuild(s, &t, w.rebuilt(&t)); err != nil {
			return err
		}
	case dropping:
		s.ddl = append(s.ddl, dropTable(t.Replica))
	case expiring:
		if t.Loose {
			s.dml = append(s.dml, clearRounds(t.Target)...)
		} else {
			s.dml = append(s.dml, expire(t.Target))
		}
	}
	if t.unstaged != nil {
		s.dml = append(s.dml, unstage(t.Target, t.unstaged))
	}
	for _, segment := range t.segments {
		if len(segment.tables) > 0 {
			s.dml = append(s.dml, segment.insertStaging())
		}
	}
	return nil
}

func nextTable(replica change.Name, owner string) change.Name {
	return change.Name{Schema: replica.Schema, Table: reservedPrefix + "next_" + digest(owner)}
}

// addRestore makes a replica that someone has dropped. It gets its name only after
// the commit: another attempt that found it would merge the batch into it again.
func (w *Warehouse) addRestore(s *script, t *table) error {
	if !t.source.target.Rebuildable() {
		return errGone(t.Replica)
	}
	next := nextTable(t.Replica, w.owner(t.Target))
	s.ddl = append(s.ddl, dropTable(next), w.rebuilt(t).create(next, w.owner(t.Target)))
	s.after = append(s.after, renameTable(next, t.Replica.Table))
	return nil
}

func errGone(table change.Name) error {
	return &change.Problem{Cause: table.String() + " is gone", Fix: "restore it with BigQuery's time travel, with its labels"}
}

// rebuilt is the replica that staging makes.
func (w *Warehouse) rebuilt(t *table) replica {
	return replica{segment: t.source, shape: w.wanted(&t.source.target)}
}

// addRebuild keeps the table where it can, for a new one has none of the old one's grants and policies.
func (w *Warehouse) addRebuild(s *script, t *table, r replica) error {
	old, owner := t.replica, w.owner(t.Target)
	if old != nil && t.replace && r.rows == "" && r.target.KeepsDeletes() {
		r.rows = r.withDeleted(old)
	}
	switch {
	case old == nil:
		s.ddl = append(s.ddl, r.create(t.Replica, owner))
	case !t.replace:
		s.ddl, s.dml = append(s.ddl, r.alter(old)...), append(s.dml, r.refill()...)
	case t.guarded || old.tagged():
		return &change.Problem{
			Cause: t.Replica.String() + " must be replaced, and the new table would not have its policy tags or row access policies",
			Fix:   "close the dataset to its readers, drop that table, wait until Millrace has made the new one, and give that its policies",
		}
	case r.sameDesign(old):
		s.ddl = append(s.ddl, r.create(t.Replica, owner))
	default: // BigQuery replaces no table with one of another design
		next := nextTable(t.Replica, owner)
		s.ddl = append(s.ddl, dropTable(next), r.create(next, owner), dropTable(t.Replica), renameTable(next, t.Replica.Table))
	}
	return nil
}
