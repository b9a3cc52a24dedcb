package iceberg

import (
	"bytes"
	"context"
	"encoding/binary"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// rule is what a step does to the rows of one identity.
type rule struct {
	// selects, if set, says whether a row takes part, and may set its entry's mask and history. It reads the columns at places.
	// Several goroutines call it at once.
	selects func(columns []row.Vector, at int, e *entry) bool
	places  []int
	// seeks, if set, is false for a group whose stored rows do not matter.
	seeks func(*group) bool
	// decide goes by the entries alone. If it needs values, it opens a dispute, which settle is later given.
	decide func(*join, *group)
	settle func(*join, *dispute, *fetched)
	// timed is true if each entry's order ends with its row's time.
	timed bool
}

// join brings the rows of some files together with the replica's, by identity. It reads only their keys and orders at
// first, and finds the replica's rows by their indexes. Then it copies the rows that have won.
type join struct {
	rule
	id *identity
	// files are those of the changes and then, from firstStored on, the replica's.
	files            []*lake.File
	firstStored      int
	incoming, stored *projection
	indexes          *indexes
	open             []*openIndex
	// taken has, for each file of changes, a bit for each row that the replica gets as it is.
	taken [][]uint64
	// ends has, for each file, the rows that the replica gets as closed versions.
	ends     map[uint32][]closure
	disputes []dispute
	to       *pipe
}

// join takes a projection that begins with the replica's columns.
func (e *editor) join(ctx context.Context, incoming *projection, files []*lake.File, r rule) error {
	t := &e.change.Replica
	j := &join{
		rule: r, id: newIdentity(t, e.owner), files: slices.Concat(files, e.replica.Files()), firstStored: len(files), incoming: incoming,
		stored: project(e.replica, t.All()), indexes: e.w.indexesOf(e.replica, t, e.owner), taken: make([][]uint64, len(files)), ends: map[uint32][]closure{},
	}
	j.open = make([]*openIndex, len(j.files))
	var rows int64
	for _, f := range files {
		rows += f.LiveRows()
	}
	groups := newGrouper(e.w.Cache, rows)
	defer func() {
		groups.close()
		for _, x := range j.open {
			if x != nil {
				x.close()
			}
		}
	}()
	if err := j.readEntries(ctx, groups); err != nil {
		return err
	}
	return e.writeReplica(ctx, func(to *pipe) error {
		j.to = to
		if err := groups.each(func(some []group) error { return j.decideAll(ctx, some) }); err != nil {
			return err
		} else if err := j.settleAll(ctx); err != nil {
			return err
		}
		for i, f := range j.files {
			rows, from := roaring.New(), j.stored
			if i < j.firstStored {
				rows, from = roaring.FromDense(j.taken[i], false), incoming
			}
			if err := j.withEnds(from, uint32(i), rows).copy(ctx, f, rows, to); err != nil {
				return err
			}
		}
		return nil
	})
}

// A join reads the entries of up to maxPieces pieces of its files at once.
const pieceRows, maxPieces = 1 << 18, 4

func (j *join) readEntries(ctx context.Context, into *grouper) error {
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(min(maxPieces, runtime.GOMAXPROCS(0)))
	for i, f := range j.files[:j.firstStored] {
		live := f.Live()
		for first := uint64(0); first < uint64(f.Rows()); first += pieceRows {
			piece := roaring.New()
			piece.AddRange(first, first+pieceRows)
			piece.And(live)
			group.Go(func() error { return j.readPiece(reading, uint32(i), piece, into) })
		}
	}
	return group.Wait()
}

func (j *join) readPiece(ctx context.Context, file uint32, rows *roaring.Bitmap, into *grouper) error {
	id := j.id.copy()
	deleted, times := id.table.Index(warehouse.DeletedColumn), -1
	if j.timed {
		times = id.table.Index(warehouse.TimeColumn)
	}
	var entries []entry
	var orders []byte
	return j.incoming.read(ctx, j.files[file], rows, slices.Concat(id.places(), j.places, []int{deleted, times}), func(b *batch) error {
		entries, orders = entries[:0], orders[:0]
		for _, at := range b.rows {
			entries = append(entries, entry{ref: ref{file, b.positions[at]}, deleted: b.columns[deleted].Ints[at] != 0})
			e, start := &entries[len(entries)-1], len(orders)
			if j.selects != nil && !j.selects(b.columns, int(at), e) {
				entries = entries[:len(entries)-1]
				continue
			}
			orders = id.appendOrder(orders, b.columns, int(at))
			if j.timed {
				orders = binary.BigEndian.AppendUint64(orders, uint64(b.columns[times].Ints[at]))
			}
			e.hash, e.order = id.hash(b.columns, int(at)), orders[start:]
		}
		return into.add(entries...)
	})
}

func (j *join) decideAll(ctx context.Context, groups []group) (err error) {
	var sought []*group
	for i := range groups {
		if g := &groups[i]; len(j.files) > j.firstStored && (j.seeks == nil || j.seeks(g)) {
			g.stored, sought = g.one[:0], append(sought, g)
		}
	}
	for i := len(j.files) - 1; i >= j.firstStored && len(sought) > 0; i-- {
		f := j.files[i]
		if j.open[i] == nil {
			if j.open[i], err = j.indexes.open(ctx, f); err != nil {
				return err
			}
		}
		err := j.open[i].find(sought, func(g *group, position uint32) {
			if f.IsLive(position) {
				if g.stored = append(g.stored, ref{uint32(i), position}); bytes.Compare(j.open[i].last, g.newest) > 0 {
					g.newest = j.open[i].last
				}
			}
		})
		if err != nil {
			return err
		}
		if len(j.id.table.Key) > 0 { // which no other row has
			sought = slices.DeleteFunc(sought, func(g *group) bool { return len(g.stored) > 0 })
		}
	}
	for i := range groups {
		j.decide(j, &groups[i])
	}
	if len(j.disputes) < maxDisputes {
		return ctx.Err()
	}
	return j.settleAll(ctx)
}

// take has the replica get a change's row as it is.
func (j *join) take(r ref) {
	if j.taken[r.file] == nil {
		j.taken[r.file] = make([]uint64, j.files[r.file].Rows()/64+1)
	}
	j.taken[r.file][r.position/64] |= 1 << (r.position % 64)
}

// delete takes some of the replica's rows out.
func (j *join) delete(rows ...ref) {
	for _, r := range rows {
		j.files[r.file].Delete(r.position)
	}
}
