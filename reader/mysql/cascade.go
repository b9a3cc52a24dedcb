package mysql

import (
	"slices"
	"strings"

	"millrace/change"
)

// edge is a foreign key that acts on a captured table, or on one that leads to such a table.
type edge struct {
	link
	// reference is nil unless the child's schema is known.
	reference *change.Reference
}

// refreshEdges is called as each transaction begins: schemas change only between them.
func (f *follower) refreshEdges() error {
	d := &f.decoder
	if d.version == f.capture.Version() {
		return nil
	}
	d.version, d.edges = f.capture.Version(), map[change.Name][]edge{}
	for _, t := range f.capture.Schemas() {
		if len(t.References) == 0 {
			continue
		}
		def, err := d.definition(t)
		if err != nil {
			return err
		}
		for i, r := range t.References {
			d.edges[r.Parent] = append(d.edges[r.Parent], edge{link{t.Name, r.Parent, r.OnDelete, r.OnUpdate}, &t.References[i]})
		}
		for _, l := range def.Above {
			if e := (edge{link: l}); f.capture.Known(l.Child) == nil && !slices.Contains(d.edges[l.Parent], e) {
				d.edges[l.Parent] = append(d.edges[l.Parent], e)
			}
		}
	}
	return nil
}

// descendants are the tables that a change to one can reach.
func (f *follower) descendants(name change.Name) (found []change.Name) {
	for queue := []change.Name{name}; len(queue) > 0; queue = queue[1:] {
		for _, e := range f.decoder.edges[queue[0]] {
			if !slices.Contains(found, e.Child) {
				found, queue = append(found, e.Child), append(queue, e.Child)
			}
		}
	}
	return found
}

// lose resyncs a table whose changes are not known, and all that they may have cascaded to.
func (f *follower) lose(name change.Name, reason string) {
	f.capture.Resync(name, f.because(reason))
	for _, child := range append(f.descendants(name), f.descendants(anyTable)...) {
		f.capture.Resync(child, f.because(carried(name)))
	}
}

func carried(from change.Name) string {
	return "a foreign key may have carried a change from " + from.String() + " to it"
}

// wave is a change that has come to a table, from the log or through a foreign key.
type wave struct {
	table  change.Name
	update bool
	// columns are the ones that an update changes, each in lower case and between commas. It is empty if they are not known.
	columns string
	// exact is true if the merger will know the rows. pinned is true if it will when the table's backfill ends, and plays the cascades on its snapshot.
	exact, pinned bool
	// carried is true if it has come through a foreign key.
	carried bool
}

// cascade follows a delete or an update through the foreign keys. The merger
// carries it out as far as it has every table on the way, whole. Those beyond are resynced.
func (f *follower) cascade(first wave) {
	for waves, i := []wave{first}, 0; i < len(waves); i++ {
		w := waves[i]
		for _, e := range f.decoder.edges[w.table] {
			if next, reached := f.follow(w, e); reached && !slices.Contains(waves, next) {
				waves = append(waves, next)
			}
		}
	}
}

func (f *follower) follow(w wave, e edge) (next wave, reached bool) {
	action, r, child := e.OnDelete, e.reference, f.capture.Known(e.Child)
	if w.update {
		action = e.OnUpdate
	}
	if action == "" || r != nil && w.columns != "" &&
		!slices.ContainsFunc(r.Columns, func(c change.Referring) bool { return strings.Contains(w.columns, ","+c.Parent+",") }) {
		return next, false
	}
	next = wave{table: e.Child, update: w.update || action == change.SetNull, carried: true}
	if r == nil || child == nil {
		return next, true
	}
	if next.update {
		for _, c := range r.Columns {
			next.columns += "," + strings.ToLower(child.Columns[c.Column].Name) + ","
		}
	}
	t := f.capture.Table(e.Child)

	// A delete can be done again to rows that were read after it. An update may move a row twice, or out of a backfill's sight,
	// and that needs a snapshot. So do the tables on the way, if no file has their part in an update or if the way leads back to them.
	whole, pinned := f.capture.Whole(t), f.capture.Pinned(t)
	together := w.pinned && f.capture.Together(w.table, e.Child)
	tied := w.update && w.carried && (!w.exact || !whole) || !w.exact && slices.Contains(f.descendants(e.Child), w.table)
	// An update can bring rows into a filter, and come from rows that one hides.
	filtered := w.update && (f.capture.Filtered(w.table) || t.Filter() != nil && slices.ContainsFunc(t.Filter().Columns, r.Has))
	switch reason := f.because(carried(w.table)); {
	case filtered || f.capture.Veiled(w.table) || !w.exact && (!together && !tied || f.capture.Known(w.table) == nil):
		f.capture.Resync(e.Child, reason)
	case tied && !together && e.Child != w.table:
		f.capture.Retake(append(f.descendants(w.table), w.table), reason)
	case !w.exact && !together || w.update && !whole && !pinned:
		f.capture.Retake([]change.Name{e.Child}, reason)
	default:
		f.capture.Reach(t)
		next.exact, next.pinned = whole, pinned
	}
	return next, true
}

// uncheckedDelete is one that acts on nothing. The merger could not tell it from
// the others when it does those again at the end of a backfill.
func (f *follower) uncheckedDelete(name change.Name) {
	for _, e := range f.decoder.edges[name] {
		if t := f.capture.Table(e.Child); t != nil && t.Backfilling() && e.OnDelete != "" {
			f.capture.Resync(e.Child, f.because("rows of "+name.String()+" were deleted with foreign_key_checks off"))
		}
	}
}

// referred returns the columns of a table that foreign keys act on at a delete
// or an update, and whether any does. They are nil if they are not all known.
func (f *follower) referred(name change.Name, c *codec, update bool) (columns []int, acts bool) {
	known := c != nil
	for _, e := range f.decoder.edges[name] {
		if update && e.OnUpdate == "" || !update && e.OnDelete == "" {
			continue
		}
		if acts, known = true, known && e.reference != nil; !known {
			break
		}
		for _, r := range e.reference.Columns {
			i := columnIndex(c.schema.Columns, r.Parent)
			columns, known = append(columns, i), known && i >= 0
		}
	}
	if !known {
		return nil, acts
	}
	return columns, acts
}
