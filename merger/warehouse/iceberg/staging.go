package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// Staging has no files of deletes. A file that loses rows is written anew without them.

func (e *editor) stagingColumns() []warehouse.Column {
	return warehouse.WithMetadata(e.change.Staging.Columns)
}

func (e *editor) alterStaging(ctx context.Context) (err error) {
	s, columns := &e.change.Staging, e.stagingColumns()
	switch {
	case s.Drop:
		e.staging, err = e.draft(ctx, s.Name)
		return err
	case s.Columns == nil:
		return nil
	case s.Create:
		if e.staging, err = e.draft(ctx, s.Name); err == nil {
			reset(e.staging, columns)
		}
		return err
	}
	if e.staging, err = e.existing(ctx, s.Name); err != nil || len(s.Rename)+len(s.Widen)+len(s.Add) == 0 {
		return err
	}
	values := make([]warehouse.Value, len(s.Columns))
	for i, was := range s.Columns[:len(s.Columns)-len(s.Add)] {
		if at := slices.IndexFunc(s.Widen, func(r warehouse.Retype) bool { return r.To.Name == was.Name }); at >= 0 {
			was = s.Widen[at].From
		}
		if at := slices.IndexFunc(s.Rename, func(r warehouse.Rename) bool { return r.To == was.Name }); at >= 0 {
			was.Name = s.Rename[at].From
		}
		values[i] = asIs(was)
	}
	p := project(e.staging.Frozen(), columns, values...)
	if alter(e.staging, p) {
		return nil
	}
	return writeTo(ctx, e.staging, columns, nil, func(to *pipe) error { return p.copyAll(ctx, to) })
}

func (e *editor) fillStaging(ctx context.Context) error {
	s := &e.change.Staging
	if s.Unload != nil {
		if err := e.unload(ctx, s.Unload); err != nil {
			return err
		}
	}
	if s.Copy == nil && len(s.Loads) == 0 {
		return nil
	}
	if s.Transient {
		e.temporary = e.staging.Temporary(e.scratch)
	}
	return writeTo(ctx, cmp.Or(e.temporary, e.staging), e.stagingColumns(), nil, func(to *pipe) error {
		if s.Copy != nil {
			if err := e.copyHistory(ctx, s.Copy, to); err != nil {
				return err
			}
		}
		var b row.Batch
		for _, l := range s.Loads {
			if err := l.Read(ctx, func(next func(*row.Batch) error) error { return e.load(l.Columns, &b, next, to) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *editor) load(loaded []warehouse.Column, b *row.Batch, next func(*row.Batch) error, to *pipe) error {
	all := e.stagingColumns()
	var places []int
	for _, c := range warehouse.WithMetadata(loaded) {
		places = append(places, place(all, c.Name))
	}
	columns := make([]row.Vector, len(all))
	var nulls row.Vector
	for {
		if err := next(b); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(places) < len(all) {
			nulls.Pad(b.Rows)
			for i := range columns {
				columns[i] = nulls
			}
		}
		for i, v := range warehouse.Vectors(b) {
			columns[places[i]] = *v
		}
		if err := to.write(columns, lake.FirstRows(b.Rows)); err != nil {
			return err
		}
	}
}

func (e *editor) copyHistory(ctx context.Context, c *warehouse.Copy, to *pipe) (err error) {
	if e.history == nil {
		if e.history, err = e.existing(ctx, c.From); err != nil {
			return err
		}
	}
	values := make([]warehouse.Value, len(e.change.Staging.Columns))
	for i, column := range c.Columns {
		values[i] = asIs(column)
	}
	p := project(e.history, e.stagingColumns(), values...)
	sequence := place(p.to, warehouse.SequenceColumn)
	for _, f := range e.history.Files() {
		rows, err := p.find(ctx, f, []int{sequence}, func(columns []row.Vector, at int) bool {
			return between(&columns[sequence], at, math.MinInt64, c.Through)
		})
		if err == nil {
			err = p.copy(ctx, f, rows, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func between(v *row.Vector, at int, least, most int64) bool {
	return !v.Null[at] && least <= v.Ints[at] && v.Ints[at] <= most
}

func isMark(changeType *row.Vector, at int) bool {
	return string(changeType.Bytes(at)) == change.TruncateMark || string(changeType.Bytes(at)) == change.PartitionMark
}

func isBackfilled(readMethod *row.Vector, at int) bool {
	return bytes.Contains(readMethod.Bytes(at), []byte("backfill"))
}

// stagedRows are those with a value between two in a column of whole numbers that meet a condition on the metadata.
type stagedRows struct {
	by          string
	least, most int64
	meets       func(metadata func(name string) *row.Vector, at int) bool
	origins     warehouse.Origins
}

// rewriteStaging takes some rows out. If kept is set, they are put back as it reads them.
func (e *editor) rewriteStaging(ctx context.Context, which stagedRows, kept *projection) error {
	p := project(e.staging, e.stagingColumns())
	places, origins := map[string]int{}, newOriginTest(which.origins, p.to)
	for _, name := range []string{which.by, warehouse.DeletedColumn, warehouse.ReadMethodColumn, warehouse.ChangeTypeColumn, warehouse.UUIDColumn} {
		places[name] = place(p.to, name)
	}
	return writeTo(ctx, e.staging, p.to, nil, func(to *pipe) error {
		for _, f := range e.staging.Files() {
			if !e.staging.MayHold(f, which.by, which.least, which.most) {
				continue
			}
			found, err := p.find(ctx, f, slices.AppendSeq(origins.places(), maps.Values(places)), func(columns []row.Vector, at int) bool {
				return between(&columns[places[which.by]], at, which.least, which.most) && origins.holds(columns, at) &&
					which.meets(func(name string) *row.Vector { return &columns[places[name]] }, at)
			})
			if err != nil {
				return err
			} else if found.IsEmpty() {
				continue
			}
			if err = p.copy(ctx, f, roaring.AndNot(f.Live(), found), to); err == nil && kept != nil {
				err = kept.copy(ctx, f, found, to)
			}
			if f.DeleteAll(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *editor) unload(ctx context.Context, u *warehouse.Unload) error {
	uuids := like(cmp.Or(u.UUIDs, "%"))
	return e.rewriteStaging(ctx, stagedRows{by: warehouse.SequenceColumn, least: u.From, most: u.Through, meets: func(metadata func(string) *row.Vector, at int) bool {
		uuid := metadata(warehouse.UUIDColumn)
		return !isMark(metadata(warehouse.ChangeTypeColumn), at) && (uuid.Null[at] || uuids.Match(uuid.Bytes(at)))
	}}, nil)
}

func (e *editor) expire(ctx context.Context, step warehouse.Expire) error {
	which := stagedRows{by: step.By, least: math.MinInt64, most: step.Through, origins: step.Origins}
	which.meets = func(metadata func(string) *row.Vector, at int) bool {
		spared := step.Forget != nil && metadata(warehouse.DeletedColumn).Ints[at] != 0
		return !spared && (!step.Backfills || isBackfilled(metadata(warehouse.ReadMethodColumn), at))
	}
	if err := e.rewriteStaging(ctx, which, nil); err != nil || step.Forget == nil {
		return err
	}
	tombstones := project(e.staging, e.stagingColumns())
	for _, c := range step.Forget {
		tombstones.values[place(tombstones.to, c.Name)] = warehouse.Value{}
	}
	which.meets = func(metadata func(string) *row.Vector, at int) bool { return !metadata(warehouse.UUIDColumn).Null[at] }
	return e.rewriteStaging(ctx, which, tombstones)
}
