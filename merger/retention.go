package merger

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// marksPerPeriod is how finely a retention period is divided. Things stay for
// up to that fraction of it longer than asked.
const marksPerPeriod = 24

// Mark says that everything up to a cut and a sequence was merged by a time.
// Age counts from the merge, so a backlog never expires.
type Mark struct {
	Time     time.Time `json:"time,omitzero"`
	Cut      int64     `json:"cut"`
	Sequence int64     `json:"sequence"`
}

// age adds the present to a list of marks if it is time, and takes out those
// older than the period. It returns the newest of those.
func age(marks []Mark, present Mark, period time.Duration) (kept []Mark, due *Mark) {
	if period == 0 {
		return nil, nil
	}
	if len(marks) == 0 {
		return []Mark{present}, nil
	}
	kept = slices.Clone(marks)
	last := marks[len(marks)-1]
	if last.Cut < present.Cut && present.Time.Sub(last.Time) >= period/marksPerPeriod {
		kept = append(kept, present)
	}
	for len(kept) > 0 && present.Time.Sub(kept[0].Time) >= period {
		due, kept = &kept[0], kept[1:]
	}
	return kept, due
}

// expire removes the files and staged rows that have been merged for long enough.
func (m *Merger) expire(ctx context.Context) error {
	old := m.Ledger()
	present := Mark{Time: m.Now().UTC().Round(0), Cut: old.Cut, Sequence: old.Sequence}
	fileMarks, files := age(old.FileMarks, present, m.KeepFiles)
	stagingMarks, staging := age(old.StagingMarks, present, m.KeepStaging)
	if old.Cut == 0 || slices.Equal(fileMarks, old.FileMarks) && slices.Equal(stagingMarks, old.StagingMarks) {
		return nil
	}
	err := m.transact(ctx, func(b *batch) error {
		b.next.FileMarks, b.next.StagingMarks = fileMarks, stagingMarks
		if staging != nil {
			if err := b.expireStaging(staging.Sequence); err != nil {
				return err
			}
		}
		if files != nil {
			return b.expireFiles(files.Cut)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("remove what has expired: %w", err)
	}
	return nil
}

// expireStaging spares what an unfinished backfill will build its replica from.
func (b *batch) expireStaging(through int64) error {
	for _, t := range b.next.Tables {
		limit := through
		if t.Backfill != nil {
			limit = min(limit, t.Backfill.Sequence-1)
		}
		if err := b.tx.Expire(t, limit); err != nil {
			return err
		}
	}
	return nil
}

// expireFiles removes cuts and their files, oldest first. The latest merged cut
// stays, for capture resumes from it, and so do those of an unfinished backfill.
func (b *batch) expireFiles(through int64) error {
	through = min(through, b.next.Cut-1)
	for _, t := range b.next.Tables {
		if t.Backfill != nil {
			through = min(through, t.Backfill.Cut-1)
		}
	}
	for ; b.next.Expired < through; b.next.Expired++ {
		if err := b.removeCut(b.next.Expired + 1); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) removeCut(number int64) error {
	cut, err := b.readCut(b.ctx, number)
	if cut == nil {
		return err
	}
	following, err := b.readCut(b.ctx, number+1)
	if err != nil {
		return err
	}
	var names []string
	for _, f := range cut.Files {
		names = append(names, f.Name)
	}
	if following != nil && following.Schemas != cut.Schemas {
		names = append(names, cut.Schemas)
	}
	for _, name := range append(names, b.Layout.Cut(number)) {
		if err := b.Bucket.Delete(b.ctx, name); err != nil {
			return err
		}
	}
	return b.ctx.Err()
}
