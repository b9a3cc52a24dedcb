package iceberg

import (
	"context"
	"slices"
	"strings"
	"sync"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// carrier has the rules of warehouse.Carry.
type carrier struct {
	warehouse.Merge
	*selection
	// masks numbers the lists of missing columns, and lacks says for each which columns it names.
	masks map[string]uint32
	lacks [][]bool
	// mu guards those two while entries are read.
	mu sync.Mutex
}

func (e *editor) newCarrier(m warehouse.Merge) *carrier {
	return &carrier{Merge: m, selection: e.selection(m), masks: map[string]uint32{}}
}

func (e *editor) carry(ctx context.Context, step warehouse.Carry) error {
	c := e.newCarrier(step.Merge)
	return e.join(ctx, c.projection, c.files(nil), rule{selects: c.selects, places: c.places(), decide: c.decide, settle: c.settle})
}

func (c *carrier) selects(columns []row.Vector, at int, e *entry) bool {
	if !c.covers(columns, at) {
		return false
	}
	e.mask = c.mask(columns[c.missing].Bytes(at))
	return true
}

func (c *carrier) mask(list []byte) uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	mask, known := c.masks[string(list)]
	if !known {
		mask = uint32(len(c.lacks))
		names, lacks := strings.Split(string(list), change.MissingSeparator), make([]bool, len(c.Values))
		for i, v := range c.Values {
			lacks[i] = slices.Contains(names, v.Missing)
		}
		c.masks[string(list)], c.lacks = mask, append(c.lacks, lacks)
	}
	return mask
}

// decide needs only the last of the changes that set the same columns.
func (c *carrier) decide(j *join, g *group) {
	if len(g.stored) == 0 {
		return
	}
	var masks []uint32
	var changes []ref
	for _, e := range slices.Backward(g.changes) {
		if !slices.Contains(masks, e.mask) {
			masks, changes = append(masks, e.mask), append(changes, e.ref)
		}
	}
	slices.Reverse(changes)
	j.dispute(g, 0, changes...)
}

func (c *carrier) settle(j *join, d *dispute, f *fetched) {
	stored, last := d.stored[0], d.changes[len(d.changes)-1]
	if f.isDeleted(stored) || f.compare(last, stored) <= 0 {
		return
	}
	from := slices.Repeat([]ref{stored}, len(c.Values))
	for _, r := range d.changes {
		if f.compare(r, stored) > 0 {
			c.update(from, f, r)
		}
	}
	c.give(f, from, last)
	j.delete(stored)
}

// update notes which values a partial row has.
func (c *carrier) update(from []ref, f *fetched, partial ref) {
	for i, lacks := range c.lacks[c.mask(f.columns[c.missing].Bytes(f.places[partial]))] {
		if !lacks && i < len(from) {
			from[i] = partial
		}
	}
}

// give makes a row of the values of some rows, and the metadata of one.
func (c *carrier) give(f *fetched, from []ref, last ref) {
	var originals []string
	for i, r := range from {
		f.give(i, r)
		if text, has := member(&f.columns[f.id.original], f.places[r], f.id.all[i].SourceName); has && c.Originals[i] != "" {
			originals = append(originals, c.Originals[i]+text+`"`)
		}
	}
	for i := len(from); i < len(f.made); i++ {
		if i == f.id.original {
			addOriginals(&f.made[i], originals)
		} else {
			f.give(i, last)
		}
	}
}
