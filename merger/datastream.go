package merger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/merger/dataflow"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// Notice says that the bucket has a new object.
func (m *Merger) Notice(name string) {
	if l := m.Ledger(); m.Datastream.Wanted && (l == nil || l.Cut == 0) {
		m.finder.Notice(name)
	}
}

// drainDatastream merges its files, until the warehouse has merged a cut. Those that it left before capture began still count.
func (m *Merger) drainDatastream(ctx context.Context) error {
	for more := true; more; {
		l := m.Ledger()
		if l.Cut > 0 || l.Job != nil || !m.Datastream.Wanted && !dataflow.HasFiles(l) {
			return nil
		}
		due := namesOf(m.due(), func(*state.Table) bool { return true })
		if len(due) > 0 {
			maps.DeleteFunc(m.finder.Deferred, func(_ string, table change.Name) bool { return slices.Contains(due, table) })
			m.finder.Rewind()
			m.attempted(due)
		}
		found, err := m.finder.Find(ctx, l)
		if err == nil {
			err = m.updateFolders(ctx, found.Update)
		}
		if err == nil {
			due, err = m.mergeFiles(ctx, found, due)
		}
		more = found.More
		if err == nil && !more {
			err = m.release(ctx, due)
		}
		if err == nil && !more {
			err = m.reveal(ctx)
		}
		if err != nil {
			m.finder.Rewind() // the notices are spent
			return err
		}
	}
	if m.finder.CaptureHasBegun && len(m.finder.Deferred) > 0 {
		return &change.Problem{Cause: "capture's cuts must wait until all of Datastream's files are merged", Err: m.Ledger().Refusals(), Fix: "remove that cause"}
	}
	return nil
}

// mergeFiles lets some stopped tables take part, and returns those that were not refused again.
func (m *Merger) mergeFiles(ctx context.Context, found dataflow.Found, due []change.Name) ([]change.Name, error) {
	files := found.Files
	if len(files) > 0 && m.Shard.Count > 1 {
		return nil, &change.Problem{Cause: "the bucket has Datastream's files, which shards cannot share", Fix: "leave out the setting shard"}
	}
	for len(files) > 0 {
		if m.Ledger().Letters() >= maxLetters {
			return nil, cmp.Or(m.retryLetters(ctx), errQueueFull)
		}
		b := m.newBatch(&state.Job{Files: dataflow.FirstBatch(m.Ledger(), files), Resume: due})
		b.job.Backlog = found.More || len(b.job.Files) < len(files)
		err := m.rest(ctx)
		if err == nil {
			err = b.run(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("merge Datastream's files: %w", err)
		}
		m.Log.Debug("merged", "files", len(b.job.Files), "tables", len(b.input.router.Tables))
		files = files[len(b.job.Files):]
		due = slices.DeleteFunc(slices.Clone(due), func(name change.Name) bool { return b.rejected[name] != nil })
	}
	return due, nil
}

// release ends the stop of those among some tables for which no file was waiting.
func (m *Merger) release(ctx context.Context, tables []change.Name) error {
	job := new(state.Job)
	for _, name := range tables {
		if m.Ledger().Tables[name].Stopped != nil && !slices.Contains(slices.Collect(maps.Values(m.finder.Deferred)), name) {
			job.Resume, job.Groups = append(job.Resume, name), append(job.Groups, []change.Name{name})
		}
	}
	if job.Resume == nil {
		return nil
	}
	return m.newBatch(job).run(ctx)
}

// reveal gives the tables that have waited for the end of a backlog their replicas.
func (m *Merger) reveal(ctx context.Context) error {
	var held []*state.Table
	for _, t := range m.Ledger().Tables {
		if t.HeldRound > 0 && t.Stopped == nil && m.Shard.Has(t.Source) {
			held = append(held, t)
		}
	}
	if held == nil {
		return nil
	}
	return m.newBatch(&state.Job{Reveal: true, Groups: m.groupsOf(held)}).run(ctx)
}

// revealLate is for a table that was stopped at that time, and still takes rows as they come now that capture has begun.
func (m *Merger) revealLate(ctx context.Context) error {
	if m.Ledger().Cut == 0 {
		return nil
	}
	return m.reveal(ctx)
}

func (m *Merger) updateFolders(ctx context.Context, u dataflow.Update) error {
	if len(u.Changed)+len(u.Removed) == 0 {
		return nil
	}
	b := m.newBatch(new(state.Job))
	b.folders = u
	return b.run(ctx)
}

// forgetFolders removes the account of Datastream's files once capture has taken over.
func (m *Merger) forgetFolders(ctx context.Context) error {
	for m.Ledger().Cut > 0 && len(m.Ledger().Folders) > 0 && m.Shard.Index == 1 {
		all := slices.Collect(maps.Values(m.Ledger().Folders))
		if err := m.updateFolders(ctx, dataflow.Update{Removed: all[:min(len(all), dataflow.BatchFiles)]}); err != nil {
			return err
		}
	}
	return nil
}

// accountForFiles returns the entries of the folders that the batch changes. It leaves out the files of a stopped table,
// which are read again. Each attempt to commit calls it anew. If the job was stored, its groups have committed by now.
func (b *batch) accountForFiles(stored bool) (entries []warehouse.Entry) {
	update := b.folders
	if b.job.Files != nil {
		waiting := map[string]change.Name{}
		for name, rows := range b.input.router.Tables {
			if t := b.table(name); b.sitsOut(name) || stored && t.Stopped != nil && b.input.separable(t) {
				for file := range filesOf(rows) {
					waiting[file] = name
				}
			}
		}
		maps.Copy(b.m.finder.Deferred, waiting)
		merged := slices.DeleteFunc(slices.Clone(b.job.Files), func(o bucket.Object) bool {
			_, waits := waiting[o.Name]
			return waits
		})
		update = dataflow.Merged(b.before, merged, b.m.Now().UTC())
	}
	b.next.Folders, entries = update.Apply(b.before.Folders)
	return entries
}
