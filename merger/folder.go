package merger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
)

const (
	// sealAfter is how long a folder has had no new file when it is sealed. Datastream's own readers look back three days.
	sealAfter = 3 * 24 * time.Hour
	// foldAfter is how long a day's folder has had none when it joins the entry for all its table's earlier days.
	foldAfter = 30 * 24 * time.Hour
	// markSize is that of a file's mark, and batchMarks the most bytes of them that a batch's folders have.
	markSize, batchMarks = 8, 3 << 20
)

// Folder is the ledger's account of the files of one table and day, of a table's days up to one, or else of one folder.
//
// It has a mark of each file that was merged. Once it is sealed, a time and a count stand
// for those. If a listing then finds more files of that age, all are merged again, which repeats them only in staging.
type Folder struct {
	Name     string `json:"name"`
	Revision int64  `json:"revision"`
	// Marks lie end to end. Taken is when the last was added.
	Marks []byte    `json:"marks,omitempty"`
	Taken time.Time `json:"taken,omitzero"`
	// Sealed files were created up to Through.
	Sealed  int       `json:"sealed,omitempty"`
	Through time.Time `json:"through,omitzero"`
	// LastDay is set in the entry for a table's earlier days.
	LastDay string `json:"last_day,omitempty"`
}

// earlierDays ends the name of that entry, after the table's folder.
const earlierDays = "*"

var (
	dayFile   = regexp.MustCompile(`^(.*/)(\d{4}/\d\d/\d\d/)\d\d/\d\d/[^/]*$`)
	dayFolder = regexp.MustCompile(`^(.*/)(\d{4}/\d\d/\d\d/)$`)
)

// folderOf names the entry that accounts for a file.
func (l *Ledger) folderOf(name string) string {
	parts := dayFile.FindStringSubmatch(name)
	if parts == nil {
		return name[:strings.LastIndexByte(name, '/')+1]
	}
	table, day := parts[1], parts[2]
	if f := l.Folders[table+earlierDays]; f != nil && day <= f.LastDay {
		return f.Name
	}
	return table + day
}

// markOf tells a file from another, and from one that has replaced it.
func markOf(o bucket.Object) [markSize]byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %d", o.Name, o.Size, o.Created.UnixMicro()))
	return [markSize]byte(sum[:])
}

// census is what a listing has seen.
type census struct {
	ledger   *Ledger
	deferred map[string]change.Name
	folders  map[string]*count
	found    map[string]bucket.Object
}

// count is of one folder's files: all of them, those as old as its seal, and those that are new.
type count struct {
	all, sealed, fresh int
	newest             time.Time
	marks              map[[markSize]byte]bool
}

func (c *census) add(o bucket.Object) {
	name := c.ledger.folderOf(o.Name)
	f, n := c.ledger.Folders[name], c.folders[name]
	if n == nil {
		n = &count{marks: map[[markSize]byte]bool{}}
		for i := 0; f != nil && i < len(f.Marks); i += markSize {
			n.marks[[markSize]byte(f.Marks[i:])] = true
		}
		c.folders[name] = n
	}
	switch n.all, n.newest = n.all+1, latest(n.newest, o.Created); {
	case f != nil && f.Sealed > 0 && !o.Created.After(f.Through):
		n.sealed++
	case n.marks[markOf(o)]:
	default:
		n.fresh++
		if _, deferred := c.deferred[o.Name]; !deferred && len(c.found) < maxFound {
			c.found[o.Name] = o
		}
	}
}

// seal brings the folders up to date with a listing of all. It reports whether one was opened again.
func (m *Merger) seal(ctx context.Context, c *census) (opened bool, _ error) {
	b := m.newBatch(new(Plan))
	for _, name := range slices.Sorted(maps.Keys(c.ledger.Folders)) {
		f, n := *c.ledger.Folders[name], c.folders[name]
		if n == nil {
			n = new(count)
		}
		switch {
		case len(b.folders) == batchForeign:
			continue
		case n.sealed > f.Sealed:
			f.Sealed, opened = 0, true
		case len(f.Marks) > 0 && n.fresh == 0 && m.Now().Sub(latest(f.Taken, n.newest)) > sealAfter:
			f.Marks, f.Sealed, f.Through = nil, n.all, n.newest
		case n.sealed < f.Sealed && n.sealed > 0:
			f.Sealed = n.sealed
		default:
			continue
		}
		b.folders = append(b.folders, &f)
	}
	if b.folders == nil {
		b.folders, b.forgotten = c.fold(m.Now().Add(-foldAfter))
	}
	if b.folders == nil {
		return false, nil
	}
	return opened, b.run(ctx)
}

// fold joins each table's oldest days into one entry, as far as they are sealed and have had no file since a time.
// It returns those entries, and the ones that they replace.
func (c *census) fold(before time.Time) (joined, replaced []*Folder) {
	names := slices.Concat(slices.Collect(maps.Keys(c.ledger.Folders)), slices.Collect(maps.Keys(c.folders)))
	slices.Sort(names)
	quiet := func(name string) bool {
		f, n := c.ledger.Folders[name], cmp.Or(c.folders[name], new(count))
		return f != nil && len(f.Marks) == 0 && n.fresh == 0 && latest(f.Taken, f.Through).Before(before)
	}
	entries, ended := map[string]*Folder{}, map[string]bool{}
	for _, name := range slices.Compact(names) {
		parts := dayFolder.FindStringSubmatch(name)
		if parts == nil || len(replaced) == batchForeign {
			continue
		}
		all := parts[1] + earlierDays
		old := c.ledger.Folders[all]
		if ended[all] = ended[all] || !quiet(name) || old != nil && !quiet(all); ended[all] {
			continue
		}
		if entries[all] == nil {
			entries[all] = new(*cmp.Or(old, &Folder{Name: all}))
			joined = append(joined, entries[all])
		}
		into, f := entries[all], c.ledger.Folders[name]
		into.Sealed, into.Through, into.LastDay = into.Sealed+f.Sealed, latest(into.Through, f.Through), parts[2]
		replaced = append(replaced, f)
	}
	return joined, replaced
}

// forgetFolders removes the account of Datastream's files once capture has taken over.
func (m *Merger) forgetFolders(ctx context.Context) error {
	for m.Ledger().Cut > 0 && len(m.Ledger().Folders) > 0 && m.Shard.Index == 1 {
		b, all := m.newBatch(new(Plan)), slices.Collect(maps.Values(m.Ledger().Folders))
		b.forgotten = all[:min(len(all), batchForeign)]
		if err := b.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// firstBatch returns as many of some files as one commit can account for.
func (l *Ledger) firstBatch(files []bucket.Object) []bucket.Object {
	size, seen := 0, map[string]bool{}
	for i, o := range files {
		if i == batchForeign || size > batchMarks {
			return files[:i]
		}
		if name := l.folderOf(o.Name); !seen[name] && l.Folders[name] != nil {
			seen[name], size = true, size+len(l.Folders[name].Marks)
		}
	}
	return files
}

// recordFiles adds the batch's files to their folders, and returns the entries of all that it changes.
// It leaves out the files of a stopped table, which are read again. Each attempt to commit calls it anew.
func (b *batch) recordFiles() (entries []Entry) {
	before, changed := b.Ledger(), map[string]*Folder{}
	for _, f := range b.folders {
		changed[f.Name] = new(*f)
	}
	waiting := b.waitingFiles()
	for _, o := range b.Files {
		if table, waits := waiting[o.Name]; waits {
			b.search.deferred[o.Name] = table
			continue
		}
		name, mark := before.folderOf(o.Name), markOf(o)
		if changed[name] == nil {
			f := *cmp.Or(before.Folders[name], &Folder{Name: name})
			f.Marks, f.Taken, changed[name] = slices.Clone(f.Marks), b.Now().UTC(), &f
		}
		changed[name].Marks = append(changed[name].Marks, mark[:]...)
	}
	if b.next.Folders = before.Folders; len(changed)+len(b.forgotten) > 0 {
		b.next.Folders = maps.Clone(before.Folders)
	}
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		f := changed[name]
		f.Revision, b.next.Folders[name] = f.Revision+1, f
		entries = append(entries, entry(folderEntry+strconv.QuoteToASCII(name), f.Revision, f))
	}
	for _, f := range b.forgotten {
		delete(b.next.Folders, f.Name)
		entries = append(entries, Entry{Name: folderEntry + strconv.QuoteToASCII(f.Name), Revision: f.Revision + 1, State: Removed})
	}
	return entries
}

// waitingFiles gives the table of each of the batch's files whose rows it does not merge.
func (b *batch) waitingFiles() map[string]change.Name {
	waiting := map[string]change.Name{}
	for name, flow := range b.intake.inflows {
		// Once the groups of a stored plan have committed, a table that is still stopped has been refused again.
		if b.sitsOut(name) || b.Ledger().Plan != nil && b.target(name).Stopped != nil && b.intake.separable(b.target(name)) {
			for file := range flow.files() {
				waiting[file] = name
			}
		}
	}
	return waiting
}
