package postgres

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"millrace/change"
	"millrace/reader"
)

// The log has no DDL. A table's columns are told apart by their numbers in the catalog, and the rows that
// were there are known to be as they were if its files are the same. What that does not settle costs a resync.

// finding is what has become of a table since its schema was taken.
type finding struct {
	was *change.Table
	// entry is nil if it is gone, and now if it cannot be captured, or its columns at this point are not known.
	entry *entry
	now   *change.Table
	// replaced is true if another table has its name.
	replaced bool
}

// catchUp finds the schema of a relation that has been altered. The catalog may be far ahead.
func (f *follower) catchUp(r *relation, was *change.Table) error {
	if err := f.Settle(f.ctx); err != nil {
		return err
	}
	found, err := f.entries(f.ctx, fmt.Sprintf("c.oid = %d OR %s", r.RelationID, named(was.Name)))
	if err != nil {
		return err
	}
	p, err := f.publication(f.ctx, &f.position.tap, r.RelationID)
	if err != nil {
		return err
	}
	result := finding{was: was, entry: &entry{Name: r.name}}
	for _, e := range found {
		if e.OID != r.RelationID {
			result.replaced = true
		} else if then := r.rewind(e, was); then != nil && f.position.LSN >= f.position.Blind {
			def, _ := definitionOf(was) // it has been read
			f.excuseEmpty(f.ctx, then, def)
			result.entry = then
			result.now, _ = f.table(then, p) // the resync reports it
		}
	}
	if result.now != nil {
		if def, _ := definitionOf(result.now); r.fit(result.now, def) == nil {
			result.now = nil
		}
	}
	return f.reconcile(f.capture, result)
}

// rewind returns an entry as it was at the relation, if that can be told. While columns are only added, or only dropped, their count says which they are.
func (r *relation) rewind(e *entry, was *change.Table) *entry {
	def, _ := definitionOf(was) // it has been read
	live, then := e.live(), *e
	then.Name = r.name
	if slices.ContainsFunc(live, func(a attribute) bool { return a.Generated != "" }) {
		return &then
	}
	added := len(e.Columns) - def.Numbered
	later := len(live) - len(r.Columns)
	if later < 0 || later > 0 && (later > added || len(live) != len(def.Columns)+added) {
		return nil
	}
	then.Columns, then.Leaves = slices.Clone(e.Columns[:len(e.Columns)-later]), slices.Clone(e.Leaves)
	for j := range then.Leaves {
		then.Leaves[j].Missing = map[string]string{}
	}
	for i, m := range r.Columns {
		then.Columns[live[i].Number-1].Name = m.Name
		for j, l := range e.Leaves {
			then.Leaves[j].Missing[m.Name] = l.Missing[live[i].Name]
		}
	}
	return &then
}

// reconcile brings the capture to a finding. It alters the replica in place where it can.
func (s *Source) reconcile(c *reader.Capture, f finding) error {
	from, because := f.was.Name, func(why string) string { return why + ", by " + pglogrepl.LSN(s.position.LSN).String() }
	if f.entry == nil || !c.Selected(f.entry.Name) {
		c.Changed(from, because("it was dropped or replaced"))
		return nil
	}
	to, renamed := f.entry.Name, map[change.Name]change.Name{from: f.entry.Name}
	was, _ := definitionOf(f.was) // which is not used unless it is this source's
	f.keepCounts()
	origins, why := f.origins()
	if why == "" {
		why = f.rewritten()
	}
	switch same := f.now != nil && f.now.SameShape(f.was) && slices.Equal(origins, change.Unmoved(len(f.was.Columns))); {
	case same && why != "" && s.Unsure(f.was, f.now) != nil:
		c.Patch(from, because(why))
		return nil
	case same && why != "":
		c.Resync(from, because(why))
		return nil
	case same:
		if !bytes.Equal(f.was.Source, f.now.Source) || f.was.Unlogged != f.now.Unlogged {
			c.Redefine(f.now)
		}
		return nil
	case why == "" && was.logs(f.was) && c.Movable(from, to) && (to == from || c.Absent(to) && !f.replaced):
		why = because("its columns or its name have changed")
		if err := c.Alter([]reader.Move{{From: from, Schema: f.now, Origins: origins}}, renamed, why); err != nil || to == from {
			return err
		}
		return c.Dropped(from, why)
	}
	why = because(cmp.Or(why, "it was altered"))
	err := c.Alter(nil, renamed, why) // which takes its private columns along
	c.Changed(from, why)
	c.Changed(to, why)
	return err
}

// origins says where each column has come from, or why that is not known.
func (f *finding) origins() (origins []change.Origin, why string) {
	if f.now == nil {
		return nil, "it was altered in a way that the catalog does not explain"
	}
	was, _ := definitionOf(f.was) // both have been read
	now, _ := definitionOf(f.now)
	added := now.Numbered - was.Numbered
	if added != 0 && len(now.Columns) != len(was.Columns)+added {
		return nil, "columns were both added and dropped"
	}
	for i, c := range now.Columns {
		origin := change.Origin{Column: slices.IndexFunc(was.Columns, func(old column) bool { return old.Number == c.Number })}
		if at := origin.Column; at == change.Added {
			if !f.initial(&origin, i, was, now) {
				return nil, "the values of its new column " + f.now.Columns[i].Name + " are not in the catalog"
			}
		} else if old := was.Columns[at]; !holds(f.was.Columns[at], old, f.now.Columns[i], c) {
			return nil, "its column " + f.now.Columns[i].Name + " has another type"
		} else if !c.spells(old) {
			why = "the type or the expression of its column " + f.now.Columns[i].Name + " was altered"
		}
		origins = append(origins, origin)
	}
	if f.was.Logical != f.now.Logical || !slices.EqualFunc(f.was.Key, f.now.Key, func(a, b int) bool { return origins[b].Column == a }) {
		return nil, "its key has changed"
	}
	return origins, why
}

// labels are an enum's.
func (c column) labels() map[string]bool {
	labels := map[string]bool{}
	for _, word := range c.Words {
		_, label, _ := strings.Cut(word, "=")
		labels[label] = true
	}
	return labels
}

// spells reports whether a column prints its values as it did. Only where the log's labels are watched may there be new ones, since one could be used and then renamed.
func (c column) spells(was column) bool {
	if slices.ContainsFunc(was.Versions, func(version string) bool { return !slices.Contains(c.Versions, version) }) {
		return false
	} else if !c.Enum {
		return slices.Equal(c.Words, was.Words)
	}
	labels := c.labels()
	return !slices.ContainsFunc(was.Words, func(word string) bool { return !slices.Contains(c.Words, word) }) &&
		!slices.ContainsFunc(was.Logged, func(label string) bool { return !labels[label] })
}

// holds reports whether a column's values stay as they were, if its table was not rewritten.
func holds(was change.Column, from column, now change.Column, to column) bool {
	text := func(c column) bool { return c.Base == pgtype.TextOID || c.Base == pgtype.VarcharOID }
	wider := was.Kind == now.Kind && was.Scale == now.Scale && was.Precision <= now.Precision
	return wider && (from.Base == to.Base || text(from) && text(to))
}

// initial gives a new column the value that the older rows have, which every partition must agree on.
func (f *finding) initial(origin *change.Origin, i int, was, now *definition) bool {
	c := f.now.Columns[i]
	var values []string
	for _, l := range f.entry.Leaves {
		if slices.ContainsFunc(was.Stores, func(s store) bool { return s.OID == l.OID }) {
			values = append(values, l.Missing[c.Name])
		} else if !l.Born { // its rows are not in the replica
			return false
		}
	}
	if values = slices.Compact(values); now.Columns[i].Generated || len(values) > 1 {
		return false
	} else if len(values) == 0 || values[0] == "" {
		return true
	}
	text, null, _ := cutElement(nil, []byte(values[0][1:]), "}")
	if null {
		return true
	}
	var o output
	if fromText(c, now.Columns[i].Base)(&o, text) != nil {
		return false
	}
	value := o.Values([]change.Column{c}, nil)[0]
	if origin.Original = string(value.Original); !value.IsNull() {
		origin.Value = new(value.Text(c.Type))
	}
	return true
}

// rewritten says why rows may have changed, come or gone with nothing in the log.
func (f *finding) rewritten() string {
	was, _ := definitionOf(f.was)
	now, _ := definitionOf(f.now)
	if why := now.breaksWith(was, f.now); why != "" || !now.logs(f.now) {
		return why
	}
	before := map[uint32]store{}
	for _, s := range was.Stores {
		before[s.OID] = s
	}
	for _, l := range f.entry.Leaves {
		old := before[l.OID]
		switch delete(before, l.OID); {
		case old.Stamp == "" && !l.Born:
			return "the partition " + l.Name + " has come with rows"
		case old.Stamp == "":
		case old.Joined != l.Joined:
			return "the partition " + l.Name + " was detached and attached again"
		case old.Node == l.Node:
		case old.Stamp != l.Stamp || was.Numbered != now.Numbered:
			return "it was rewritten"
		// Only a table that is listed cannot have been unlogged meanwhile, and the TRUNCATE of a partition is not sent.
		case !now.Listed || now.Partitioned:
			return l.Name + " was truncated or rewritten"
		}
	}
	if len(before) > 0 {
		return "a partition was dropped or detached"
	}
	return ""
}

// breaksWith says why the log may lack changes to any of a table's rows since an earlier definition.
func (def *definition) breaksWith(was *definition, now *change.Table) string {
	switch {
	case was.Member != def.Member:
		return "it has joined or left the publication, or that was altered"
	case !def.logs(now):
	case was.Placed != "" && was.Placed != def.Placed:
		return "it has been in another schema"
	case was.Constraint != def.Constraint && (was.Index != def.Index || def.Index == 0):
		return "its primary key was made anew"
	case def.wasAttached(was):
		return "it has been a partition or a child of another table"
	}
	return ""
}

// wasAttached goes by the catalog's rows for its columns. Attaching writes them all anew, even those that it leaves as they were.
func (def *definition) wasAttached(was *definition) (unexplained bool) {
	for _, old := range was.Columns {
		at := slices.IndexFunc(def.Columns, func(c column) bool { return c.Number == old.Number })
		if at < 0 {
			continue
		} else if old.Version == "" || old.Version == def.Columns[at].Version {
			return false
		}
		_, hash, _ := strings.Cut(old.Version, " ")
		unexplained = unexplained || strings.HasSuffix(def.Columns[at].Version, " "+hash)
	}
	return unexplained
}
