package merger

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"millrace/avro"
	"millrace/change"
)

// rowSum stands for some rows, in any order. A row that is there twice counts twice.
type rowSum struct {
	rows      int64
	high, low uint64
}

func (s *rowSum) addSum(o *rowSum) { s.rows, s.high, s.low = s.rows+o.rows, s.high+o.high, s.low+o.low }

// summer hashes rows with their metadata, but for the time of staging.
type summer struct {
	values   func(*avro.Batch, int) []byte
	metadata []Metadata
	cascades bool
	buffer   []byte
}

func newSummer(e *epoch, hash Hash) *summer {
	// The originals are among the values.
	metadata := slices.DeleteFunc(MetadataColumns(), func(m Metadata) bool { return m.Name == StagedAtColumn || m.Name == OriginalColumn })
	return &summer{values: hash((&Target{Columns: e.columns}).SourceColumns()), metadata: metadata, cascades: e.cascades}
}

func (s *summer) add(to *rowSum, b *avro.Batch, row int) {
	if s.cascades && !b.UUID.Null[row] && !captured(b.UUID.Bytes(row)) {
		return
	}
	s.buffer = append(s.buffer[:0], s.values(b, row)...)
	for _, m := range s.metadata {
		switch v := m.Values(b); {
		case v.Null[row]:
			s.buffer = append(s.buffer, 0)
		case m.Kind == change.Text:
			s.buffer = append(binary.AppendUvarint(s.buffer, uint64(1+len(v.Bytes(row)))), v.Bytes(row)...)
		default:
			s.buffer = binary.AppendVarint(append(s.buffer, 1), v.Ints[row])
		}
	}
	digest := sha256.Sum256(s.buffer)
	to.addSum(&rowSum{rows: 1, high: binary.BigEndian.Uint64(digest[:]), low: binary.BigEndian.Uint64(digest[8:])})
}

// sumFiles has no sum for a file that cannot be read, or that has a row which is or was a dead letter.
func (m *Merger) sumFiles(ctx context.Context, cuts []*change.Cut, auditors map[change.Name]*auditor, hash Hash) (map[*change.File]*rowSum, error) {
	var mu sync.Mutex
	sums := map[*change.File]*rowSum{}
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for _, cut := range slices.DeleteFunc(slices.Clone(cuts), func(cut *change.Cut) bool { return cut == nil }) {
		for name, s := range stepsIn(cut) {
			a, f := auditors[name], s.file
			if a == nil || f == nil || f.First < max(a.epochs[0].from, a.target.Expired+1) ||
				slices.ContainsFunc(a.target.Letters, func(l Letter) bool { return l.File.Name == f.Name }) {
				continue
			}
			group.Go(func() error {
				sum, err := m.sumFile(reading, a, f, hash)
				if errors.Is(err, errUnreadable) {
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

func (m *Merger) sumFile(ctx context.Context, a *auditor, f *change.File, hash Hash) (*rowSum, error) {
	e := a.epochAt(f.First)
	w := &work{Target: a.target.view(e.columns, e.key), batch: &batch{Merger: m}}
	sum, summer, expected := new(rowSum), newSummer(e, hash), w.SourceColumns()
	return sum, m.readFile(ctx, f, expected, func(b *avro.Batch, columns []change.Column) error {
		if !slices.Equal(columns, expected) {
			return errUnreadable
		}
		doubtful := w.mayBeUnfit(b)
		for row := range b.Rows {
			if doubtful && w.unfit(b, row) != "" {
				return errUnreadable
			}
			summer.add(sum, b, row)
		}
		return nil
	})
}

// sumStaging reads each epoch once.
func (m *Merger) sumStaging(ctx context.Context, a *auditor, hash Hash) error {
	for _, e := range a.epochs {
		parts := slices.DeleteFunc(slices.Clone(a.parts), func(p *auditedPart) bool { return p.epoch != e })
		if len(parts) == 0 {
			continue
		}
		summer := newSummer(e, hash)
		selection := Selection{Target: a.target.view(e.columns, e.key), Staged: parts[0].From, Through: parts[len(parts)-1].Through}
		err := Read(ctx, m.Warehouse, selection, func(b *avro.Batch) error {
			for row := range b.Rows {
				if p := a.find(b.Sequence.Ints[row]); p != nil {
					summer.add(&p.staging, b, row)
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
