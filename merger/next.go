package merger

import (
	"context"
	"fmt"
	"math"

	"millrace/change"
)

// A batch takes whole cuts until it has this many, or this many files.
const batchCuts, batchFiles = 1000, 200_000

// mergeCuts merges one batch, and reports whether there may be another.
func (m *Merger) mergeCuts(ctx context.Context) (more bool, err error) {
	if err := m.rest(ctx); err != nil {
		return false, err
	}
	began := m.Now()
	cuts, more, err := m.nextCuts(ctx)
	if len(cuts) == 0 || err != nil {
		return false, err
	}
	b, err := m.batchOf(cuts)
	if err == nil {
		err = b.run(ctx)
	}
	if err != nil {
		return false, fmt.Errorf("merge cuts %d to %d: %w", cuts[0].Number, cuts[len(cuts)-1].Number, err)
	}
	m.Log.Debug("merged", "cut", b.job.Through, "tables", len(b.items), "took", m.Now().Sub(began))
	return more, nil
}

// nextCuts returns the cuts of the stored job, or else as many as make a batch.
func (m *Merger) nextCuts(ctx context.Context) (cuts []*change.Cut, more bool, err error) {
	l := m.Ledger()
	first, last := l.Cut+1, int64(math.MaxInt64)
	if l.Job != nil {
		last = l.Job.Through
	}
	if l.Job == nil || !l.Job.SkipsGap {
		cuts, more, err = m.readBatch(ctx, first, last, l.Job != nil)
	}
	if len(cuts) == 0 && err == nil && (l.Job == nil || l.Job.SkipsGap) {
		cut, err := m.skipGap(ctx)
		if cut == nil {
			return nil, false, err
		}
		return []*change.Cut{cut}, true, nil
	}
	if next := first + int64(len(cuts)); err == nil && l.Job != nil && next <= last {
		return nil, false, m.errMissingCut(next)
	}
	return cuts, more || l.Job != nil, err
}

// readBatch reads cuts from the first to the last, and stops at one that is missing.
// Unless all are wanted, it also stops once they make a batch, and reports that.
func (m *Merger) readBatch(ctx context.Context, first, last int64, all bool) (cuts []*change.Cut, full bool, _ error) {
	var files, size int64
	var batch joining
	perTable, crowded := map[change.Name]int{}, false
	for number := first; number <= last; number++ {
		if !all && (len(cuts) == batchCuts || crowded || files >= batchFiles || size >= m.capabilities.BatchBytes) {
			return cuts, true, nil
		}
		cut, err := m.cuts.Read(ctx, number)
		if cut == nil {
			return cuts, false, err
		} else if !batch.join(cut) && !all {
			return cuts, true, nil
		}
		cuts, files = append(cuts, cut), files+int64(len(cut.Files))
		for _, f := range cut.Files {
			if m.Shard.Has(f.Table) {
				size += f.Size
				perTable[f.Table]++
				crowded = crowded || m.capabilities.Jobs != nil && perTable[f.Table] >= m.capabilities.Jobs.TableFiles
			}
		}
	}
	return cuts, false, nil
}
