package lake

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
)

const (
	// Grace is how long a file stays once no snapshot has it, for the queries that are reading it.
	Grace = time.Hour
	// foreignGrace is for another engine's files, which may belong to work that it has yet to commit. Iceberg's own tools wait as long.
	foreignGrace = 3 * 24 * time.Hour
)

// Marks say since when each of a table's files has been known to be in no snapshot.
type Marks map[string]time.Time

// Sweep removes a table's files that have been marked for long enough, and returns the marks of the others that no snapshot has.
// It passes over the files of drafts whose tokens are in use.
func (l *Lake) Sweep(ctx context.Context, name change.Name, owner string, marks Marks, now time.Time, inUse func(token string) bool) (Marks, error) {
	// The listing comes first, so that a file which is published meanwhile is either in use or in the table.
	unused, folder := Marks{}, l.Place.folderOf(name)
	err := l.Place.Store.Walk(ctx, folder, func(o bucket.Object) error {
		token, _, _ := strings.Cut(strings.TrimPrefix(path.Base(o.Name), filePrefix), "-")
		data := strings.HasPrefix(o.Name, folder+"data/") && slices.Contains([]string{".parquet", ".puffin"}, path.Ext(o.Name))
		if (data || strings.HasPrefix(o.Name, folder+"metadata/") && path.Ext(o.Name) == ".avro") && !inUse(token) {
			unused[o.Name] = change.Earliest(marks[o.Name], now)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t, err := l.Load(ctx, name, owner)
	if t == nil {
		return nil, err
	}
	if err := l.eachFile(ctx, t, func(path string) {
		name, _ := l.Place.object(path) // one that is elsewhere has not been listed
		delete(unused, name)
	}); err != nil {
		return nil, err
	}
	var due []string
	for name, since := range unused {
		if age := now.Sub(since); age >= foreignGrace || age >= Grace && strings.HasPrefix(path.Base(name), filePrefix) {
			due = append(due, name)
			delete(unused, name)
		}
	}
	return unused, l.remove(ctx, due)
}

// eachFile visits the paths of all that a table's snapshots are made of.
func (l *Lake) eachFile(ctx context.Context, t *Table, visit func(path string)) error {
	seen := map[string]bool{}
	for _, s := range t.metadata.Snapshots() {
		visit(s.ManifestList)
		manifests, err := l.readManifestList(ctx, &s)
		if err != nil {
			return err
		}
		for _, m := range manifests {
			if seen[m.FilePath()] {
				continue
			}
			seen[m.FilePath()] = true
			visit(m.FilePath())
			entries, err := l.readManifest(ctx, m)
			if err != nil {
				return err
			}
			for _, e := range entries {
				visit(e.DataFile().FilePath())
			}
		}
	}
	for f := range t.metadata.Statistics() {
		visit(f.StatisticsPath)
	}
	for f := range t.metadata.PartitionStatistics() {
		visit(f.StatisticsPath)
	}
	return nil
}
