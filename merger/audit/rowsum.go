package audit

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/cuts"
	"millrace/merger/deadletter"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// rowSum stands for some rows, in any order. A row that is there twice counts twice.
type rowSum struct {
	rows      int64
	high, low uint64
}

func (s *rowSum) addSum(o *rowSum) { s.rows, s.high, s.low = s.rows+o.rows, s.high+o.high, s.low+o.low }

// summer hashes rows with their metadata, but for the time of staging.
type summer struct {
	values   func(*row.Batch, int) []byte
	metadata []warehouse.Column
	cascades bool
	buffer   []byte
}

func (a *table) newSummer(e *epoch, hash Hash) *summer {
	layout := schema.Layout{Columns: e.columns}
	return &summer{values: hash(layout.SourceColumns()), metadata: warehouse.Metadata(), cascades: e.cascades || a.state.Partial > 0}
}

func (s *summer) add(to *rowSum, b *row.Batch, at int) {
	if s.cascades && !b.UUID.Null[at] && !change.IsCapturedUUID(b.UUID.Bytes(at)) {
		return
	}
	s.buffer = append(s.buffer[:0], s.values(b, at)...)
	for i, v := range warehouse.MetadataVectors(b) {
		switch c := &s.metadata[i]; {
		case c.Name == warehouse.StagedAtColumn || c.Name == warehouse.OriginalColumn: // the originals are among the values
		case v.Null[at]:
			s.buffer = append(s.buffer, 0)
		case c.Kind == change.Text:
			s.buffer = append(binary.AppendUvarint(s.buffer, uint64(1+len(v.Bytes(at)))), v.Bytes(at)...)
		default:
			s.buffer = binary.AppendVarint(append(s.buffer, 1), v.Ints[at])
		}
	}
	digest := sha256.Sum256(s.buffer)
	to.addSum(&rowSum{rows: 1, high: binary.BigEndian.Uint64(digest[:]), low: binary.BigEndian.Uint64(digest[8:])})
}

// sumFiles has no sum for a file that cannot be read, or that has a row which is or was a dead letter.
func (au *Auditor) sumFiles(ctx context.Context, manifests []*change.Cut, tables map[change.Name]*table) (map[*change.File]*rowSum, error) {
	var mu sync.Mutex
	sums := map[*change.File]*rowSum{}
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for _, cut := range slices.DeleteFunc(slices.Clone(manifests), func(cut *change.Cut) bool { return cut == nil }) {
		for name, s := range cuts.Items(cut) {
			a, f := tables[name], s.File
			if a == nil || f == nil || !Covers(f) || f.First < max(a.epochs[0].from, a.state.Expired+1) ||
				slices.ContainsFunc(a.state.Letters, func(l deadletter.Letter) bool { return l.File.Name == f.Name }) {
				continue
			}
			group.Go(func() error {
				sum, err := au.sumFile(reading, a, f)
				if cuts.Unreadable(err) || errors.Is(err, errLetter) {
					return nil
				}
				mu.Lock()
				defer mu.Unlock()
				sums[f] = sum
				return err
			})
		}
	}
	return sums, group.Wait()
}

func (au *Auditor) sumFile(ctx context.Context, a *table, f *change.File) (*rowSum, error) {
	e := a.epochAt(f.First)
	view, sum, summer := a.view(e), new(rowSum), a.newSummer(e, au.Hash)
	check := au.Warehouse.Capabilities().CheckRows
	return sum, au.Cuts.Scan(ctx, f, view.For(f).SourceColumns(), func(b *row.Batch, _ []change.Column) error {
		refuses := view.Check(check, b)
		for at := range b.Rows {
			if refuses != nil && refuses(at) != "" {
				return errLetter
			}
			summer.add(sum, b, at)
		}
		return nil
	})
}

var errLetter = errors.New("one of its rows was a dead letter")

// sumStaging reads each epoch once.
func (au *Auditor) sumStaging(ctx context.Context, a *table) error {
	for _, e := range a.epochs {
		spans := slices.DeleteFunc(slices.Clone(a.spans), func(p *span) bool { return p.epoch != e })
		if len(spans) == 0 {
			continue
		}
		summer := a.newSummer(e, au.Hash)
		selection := state.Selection{Table: a.view(e), Staged: spans[0].From, Through: spans[len(spans)-1].Through}
		err := selection.Scan(ctx, au.Warehouse, func(b *row.Batch) error {
			for at := range b.Rows {
				if p := a.find(b.Sequence.Ints[at]); p != nil {
					summer.add(&p.staging, b, at)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
