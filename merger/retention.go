package merger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/change"
	"millrace/merger/cuts"
	"millrace/merger/state"

	"golang.org/x/sync/errgroup"
)

// removals is how many files are deleted at once.
const removals = 16

// marksPerPeriod is how finely a retention period is divided. Things stay for
// up to that fraction of it longer than asked.
const marksPerPeriod = 24

// age adds the present to a list of marks if it is time, and takes out those
// older than the period. It returns the newest of those.
//
// A mark that a fast clock made would hold up all expiry. It is brought back to the present
// as far as the source's time agrees, since the clock may as well be slow now.
func age(marks []state.Mark, present state.Mark, asOf time.Time, period time.Duration) (kept []state.Mark, due *state.Mark) {
	if period == 0 {
		return nil, nil
	}
	if len(marks) == 0 {
		return []state.Mark{present}, nil
	}
	kept = slices.Clone(marks)
	for i, mark := range kept {
		if limit := change.Latest(present.Time, asOf); mark.Time.After(limit) {
			kept[i].Time = limit
		}
	}
	last := kept[len(kept)-1]
	if (last.Cut < present.Cut || last.Round < present.Round) && present.Time.Sub(last.Time) >= period/marksPerPeriod {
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
	present := state.Mark{Time: m.Now().UTC().Round(0), Cut: old.Cut, Sequence: old.Sequence, Round: old.Round}
	fileMarks, files := age(old.FileMarks, present, old.AsOf, m.KeepFiles)
	keepStaging := m.KeepStaging
	if keepStaging == NoStaging { // only the tables that were dropped are left to go
		keepStaging = replacedLife
	}
	stagingMarks, staging := age(old.StagingMarks, present, old.AsOf, keepStaging)
	if old.Cut+old.Round == 0 || slices.Equal(fileMarks, old.FileMarks) && slices.Equal(stagingMarks, old.StagingMarks) {
		return nil
	}
	if (files != nil || staging != nil) && m.Shard.Count > 1 { // the other shards' progress decides too
		if err := m.Load(ctx); err != nil {
			return err
		}
	}
	b := m.newBatch(new(state.Job))
	if staging != nil && b.expirable() < staging.Sequence { // its rows are still needed, so the mark stays due
		stagingMarks, staging = slices.Insert(stagingMarks, 0, *staging), nil
		if slices.Equal(fileMarks, old.FileMarks) && slices.Equal(stagingMarks, old.StagingMarks) {
			return nil
		}
	}
	b.next.FileMarks, b.next.StagingMarks = fileMarks, stagingMarks
	var err error
	if staging != nil {
		err = b.expireStaging(ctx, staging)
	}
	if err == nil && files != nil && m.Shard.Index == 1 && old.Cut > 0 {
		err = b.expireFiles(ctx, files.Cut)
	}
	if err == nil {
		err = b.run(ctx)
	}
	if err != nil {
		return fmt.Errorf("remove what has expired: %w", err)
	}
	return nil
}

// expireStaging gives the job the tables that have rows up to a mark, and those that were dropped by then.
func (b *batch) expireStaging(ctx context.Context, mark *state.Mark) error {
	l, job := b.before, b.job
	job.Expire, job.ExpireRound = mark.Sequence, mark.Round
	for _, t := range l.Own() {
		if t.Cut <= mark.Cut && l.Vacant(t, job.Expire) {
			job.Release = append(job.Release, t.Source)
		}
	}
	if job.Release != nil { // one that the stream follows is waiting for its first backfill
		cut, err := b.m.cuts.Read(ctx, l.Cut)
		var followed []*change.Table
		if cut != nil {
			followed, err = b.m.cuts.Schemas(ctx, cut)
		}
		if cut == nil || cuts.Unreadable(err) {
			job.Release = nil
		} else if err != nil {
			return err
		}
		for _, s := range followed {
			job.Release = slices.DeleteFunc(job.Release, func(name change.Name) bool { return name == s.Name })
		}
	}
	b.groupExpiring()
	return nil
}

// groupExpiring gives the job the tables that its expiry concerns.
func (b *batch) groupExpiring() {
	l, job := b.before, b.job
	job.Groups = b.m.groupsOf(slices.DeleteFunc(l.Own(), func(t *state.Table) bool {
		expires := l.Expirable(t, job.Expire) > t.Expired || t.ExpirableRound(job.ExpireRound) > t.ExpiredRound
		return t.Stopped != nil || !expires && !slices.Contains(job.Release, t.Source)
	}))
}

// expireFiles removes cuts and their files, oldest first. The latest merged cut
// stays, for capture resumes from it, and so do those of an unfinished backfill, a stopped table, a dead letter or another warehouse.
func (b *batch) expireFiles(ctx context.Context, through int64) error {
	through = min(through, b.next.Floor().Cut-1)
	for _, t := range b.next.Tables {
		if t.Backfill != nil {
			through = min(through, t.Backfill.Cut-1)
		}
		if t.Stopped != nil {
			through = min(through, t.Stopped.After)
		}
		for _, l := range t.OpenLetters() {
			if l.Cut > 0 && (!l.Lost() || !t.Superseded(l)) {
				through = min(through, l.Cut-1)
			}
		}
	}
	b.next.Released = max(b.next.Released, through)
	through, err := b.m.exchangeNotes(ctx, b.next.Released)
	if err != nil {
		return err
	}
	numbers, err := b.m.cuts.Numbers(ctx, b.next.Expired+1)
	for i := 0; err == nil && i < len(numbers) && numbers[i] <= through; i++ {
		err = b.m.removeCut(ctx, numbers[i])
	}
	if b.next.Expired = max(b.next.Expired, through); err != nil {
		return err
	}
	return b.m.forgetReplaced(ctx, through)
}

// removeCut leaves the files of a damaged cut, since nothing names them.
func (m *Merger) removeCut(ctx context.Context, number int64) error {
	cut, err := m.cuts.Read(ctx, number)
	if err != nil {
		return err
	} else if cut == nil {
		return m.Bucket.Delete(ctx, m.Layout.Cut(number))
	}
	following, err := m.cuts.Read(ctx, number+1)
	if err != nil {
		return err
	}
	if err := m.removeFiles(ctx, cut.Files); err != nil {
		return err
	}
	if following != nil && following.Schemas != cut.Schemas {
		if err := m.Bucket.Delete(ctx, cut.Schemas); err != nil {
			return err
		}
	}
	return m.Bucket.Delete(ctx, m.Layout.Cut(number))
}

func (m *Merger) removeFiles(ctx context.Context, files []change.File) error {
	group, removing := errgroup.WithContext(ctx)
	group.SetLimit(removals)
	for _, f := range files {
		for _, name := range f.Objects() {
			group.Go(func() error { return m.Bucket.Delete(removing, name) })
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
