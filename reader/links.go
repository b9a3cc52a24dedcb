package reader

// links finds the tables that have shared a transaction since the last cut. A
// warehouse that cannot commit all tables at once keeps those together.
type links struct {
	first  *Table            // of the current transaction
	parent map[*Table]*Table // a forest, with a tree for each set of linked tables
}

func (l *links) root(t *Table) *Table {
	for l.parent[t] != nil {
		if above := l.parent[l.parent[t]]; above != nil {
			l.parent[t] = above
		}
		t = l.parent[t]
	}
	return t
}

// link notes that the current transaction changes a table.
func (c *Capture) link(t *Table) {
	l := &c.links
	if l.first == nil || l.first == t {
		l.first = t
	} else if a, b := l.root(l.first), l.root(t); a != b {
		if l.parent == nil {
			l.parent = map[*Table]*Table{}
		}
		l.parent[b] = a
		c.opts.Sink.Link(a.name, b.name)
	}
}
