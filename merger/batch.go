package merger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"millrace/avro"
	"millrace/change"
)

// batch is one transaction's work.
type batch struct {
	*Merger
	ctx    context.Context
	tx     Tx
	next   *Ledger
	tables map[change.Name]*tableWork
}

// tableWork is a table that the batch has touched. Its replica is brought up to
// date once, after all that can be staged first.
type tableWork struct {
	*Target
	mergeFrom int64 // the first logged change that awaits the merge, or 0
	rebuild   bool
	backfill  int64 // to rebuild from
}

func (b *batch) table(name change.Name) *tableWork {
	if t := b.tables[name]; t != nil || b.next.Tables[name] == nil {
		return t
	}
	target := *b.next.Tables[name]
	b.next.Tables[name], b.tables[name] = &target, &tableWork{Target: &target}
	return b.tables[name]
}

func (b *batch) changed() []*Target {
	var targets []*Target
	for _, name := range slices.SortedFunc(maps.Keys(b.tables), change.Name.Compare) {
		targets = append(targets, b.tables[name].Target)
	}
	return targets
}

func (b *batch) apply(cuts []*change.Cut) error {
	p := &b.next.Progress
	for _, cut := range cuts {
		if p.Stream = cmp.Or(p.Stream, cut.Stream); p.Stream != cut.Stream {
			return errOtherStream(b.Layout)
		}
		p.Cut, p.Sequence, p.AsOf = cut.Number, cut.Checkpoint.Clock.Sequence, cut.Checkpoint.Position.AsOf
		// Both lists are in order. An event comes before the backfill that has its sequence.
		for files, events := cut.Files, cut.Events; len(files)+len(events) > 0; {
			var err error
			var table change.Name
			if len(files) == 0 || len(events) > 0 && events[0].Sequence <= files[0].First {
				table, err, events = events[0].Table, b.event(events[0]), events[1:]
			} else {
				table, err, files = files[0].Table, b.file(files[0]), files[1:]
			}
			if err != nil {
				return fmt.Errorf("%s: %w", table, err)
			}
		}
	}
	for _, target := range b.changed() {
		if err := b.settle(b.tables[target.Source]); err != nil {
			return fmt.Errorf("%s: %w", target.Source, err)
		}
	}
	return nil
}

// settle brings a replica up to date with its staging.
func (b *batch) settle(t *tableWork) (err error) {
	switch {
	case t.rebuild:
		err = b.tx.Rebuild(t.Target, t.backfill)
		t.Exists = true
	case t.mergeFrom != 0:
		err = b.tx.Merge(t.Target, t.mergeFrom)
	default:
		return nil
	}
	t.rebuild, t.mergeFrom, t.Merged = false, 0, b.Now().UTC()
	return err
}

func (b *batch) event(e change.Event) error {
	if e.Kind == change.SchemaChanged && b.next.Tables[e.Table] == nil {
		b.next.Tables[e.Table] = place(e.Table, b.Names, b.next.Tables, b.Warehouse.Reserved)
	}
	t := b.table(e.Table)
	if t == nil { // it was gone before its schema was known
		return nil
	}
	switch e.Kind {
	case change.SchemaChanged:
		if err := b.settle(t); err != nil {
			return err
		}
		t.Following, t.Backfill = false, nil
		return b.tx.Alter(t.Target, t.evolve(e.Schema))
	case change.Started:
		t.Following, t.rebuild, t.backfill = true, true, e.Sequence
	case change.BackfillBegun:
		t.Backfill = &Mark{Cut: b.next.Cut, Sequence: e.Sequence}
	case change.BackfillDone:
		if t.Backfill == nil {
			return fmt.Errorf("cut %d ends a backfill that never began", b.next.Cut)
		}
		t.Following, t.rebuild, t.backfill, t.Backfill = true, true, t.Backfill.Sequence, nil
	case change.Excluded:
		t.Following, t.Backfill = false, nil
	case change.Dropped:
		t.Following, t.Exists, t.Backfill, t.rebuild, t.mergeFrom = false, false, nil, false, 0
		return b.tx.Drop(t.Target)
	default:
		return &change.Problem{Cause: fmt.Sprintf("cut %d holds an event of the unknown kind %q", b.next.Cut, e.Kind), Fix: "upgrade Millrace"}
	}
	return nil
}

func (b *batch) file(f change.File) error {
	t := b.table(f.Table)
	if t == nil {
		return fmt.Errorf("%s comes before its table's schema", f.Name)
	}
	err := b.stage(t.Target, f)
	if errors.Is(err, avro.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		return &change.Problem{
			Cause: f.Name + " is not as its cut describes it", Err: err,
			Fix: "restore it from a backup, or begin again with a new data directory and bucket",
		}
	}
	if !f.Backfill {
		t.Changes += f.Rows
		if t.Following && t.mergeFrom == 0 {
			t.mergeFrom = f.First
		}
	}
	return err
}

func (b *batch) stage(t *Target, f change.File) error {
	object, err := b.Bucket.Open(b.ctx, f.Name)
	if err != nil {
		return err
	}
	defer object.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	r, err := avro.NewReader(io.TeeReader(object, sum), f.Size)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(r.Columns, t.Columns, func(a change.Column, b Column) bool { return a == b.Source }) {
		return fmt.Errorf("%w: its columns are not the table's", avro.ErrDamaged)
	}
	rows, now := int64(0), strconv.AppendInt(nil, b.Now().Unix(), 10)
	err = b.tx.Stage(t, func(batch *avro.Batch) error {
		err := cmp.Or(b.ctx.Err(), r.Read(batch))
		for range batch.Rows {
			batch.StagedAt.AddBytes(now)
		}
		rows += int64(batch.Rows)
		return err
	})
	if err == nil && (sum.Sum32() != f.CRC32C || rows != f.Rows) {
		return fmt.Errorf("%w: it fails its checksum", avro.ErrDamaged)
	}
	return err
}
