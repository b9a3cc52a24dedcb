package dataflow

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

const (
	// sealAfter is how long a folder has had no new file when it is sealed. Datastream's own readers look back three days.
	sealAfter = 3 * 24 * time.Hour
	// foldAfter is how long a day's folder has had none when it joins the entry for all its table's earlier days.
	foldAfter = 30 * 24 * time.Hour
	// markSize is that of a file's mark, and batchMarks the most bytes of them that a batch's folders have.
	markSize, batchMarks = 8, 3 << 20
)

// earlierDays ends the name of that entry, after the table's folder.
const earlierDays = "*"

var (
	dayFile   = regexp.MustCompile(`^(.*/)(\d{4}/\d\d/\d\d/)\d\d/\d\d/[^/]*$`)
	dayFolder = regexp.MustCompile(`^(.*/)(\d{4}/\d\d/\d\d/)$`)
)

// folderOf names the entry that accounts for a file.
func folderOf(l *state.Ledger, name string) string {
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

// listing is what a listing has seen.
type listing struct {
	ledger   *state.Ledger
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

func (c *listing) add(o bucket.Object) {
	name := folderOf(c.ledger, o.Name)
	f, n := c.ledger.Folders[name], c.folders[name]
	if n == nil {
		n = &count{marks: map[[markSize]byte]bool{}}
		for i := 0; f != nil && i < len(f.Marks); i += markSize {
			n.marks[[markSize]byte(f.Marks[i:])] = true
		}
		c.folders[name] = n
	}
	switch n.all, n.newest = n.all+1, change.Latest(n.newest, o.Created); {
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

// Update is a change to the ledger's folders.
type Update struct {
	Changed, Removed []*state.Folder
}

// seal brings the folders up to date with a listing of all. It reports whether one was opened again.
func (c *listing) seal(now time.Time) (u Update, opened bool) {
	for _, name := range slices.Sorted(maps.Keys(c.ledger.Folders)) {
		f, n := *c.ledger.Folders[name], c.folders[name]
		if n == nil {
			n = new(count)
		}
		switch {
		case len(u.Changed) == BatchFiles:
			continue
		case n.sealed > f.Sealed:
			f.Sealed, opened = 0, true
		case len(f.Marks) > 0 && n.fresh == 0 && now.Sub(change.Latest(f.Taken, n.newest)) > sealAfter:
			f.Marks, f.Sealed, f.Through = nil, n.all, n.newest
		case n.sealed < f.Sealed && n.sealed > 0:
			f.Sealed = n.sealed
		default:
			continue
		}
		u.Changed = append(u.Changed, &f)
	}
	if u.Changed == nil {
		u.Changed, u.Removed = c.fold(now.Add(-foldAfter))
	}
	return u, opened
}

// fold joins each table's oldest days into one entry, as far as they are sealed and have had no file since a time.
// It returns those entries, and the ones that they replace.
func (c *listing) fold(before time.Time) (joined, replaced []*state.Folder) {
	names := slices.Concat(slices.Collect(maps.Keys(c.ledger.Folders)), slices.Collect(maps.Keys(c.folders)))
	slices.Sort(names)
	quiet := func(name string) bool {
		f, n := c.ledger.Folders[name], cmp.Or(c.folders[name], new(count))
		return f != nil && len(f.Marks) == 0 && n.fresh == 0 && change.Latest(f.Taken, f.Through).Before(before)
	}
	entries, ended := map[string]*state.Folder{}, map[string]bool{}
	for _, name := range slices.Compact(names) {
		parts := dayFolder.FindStringSubmatch(name)
		if parts == nil || len(replaced) == BatchFiles {
			continue
		}
		all := parts[1] + earlierDays
		old := c.ledger.Folders[all]
		if ended[all] = ended[all] || !quiet(name) || old != nil && !quiet(all); ended[all] {
			continue
		}
		if entries[all] == nil {
			entries[all] = new(*cmp.Or(old, &state.Folder{Name: all}))
			joined = append(joined, entries[all])
		}
		into, f := entries[all], c.ledger.Folders[name]
		into.Sealed, into.Through, into.LastDay = into.Sealed+f.Sealed, change.Latest(into.Through, f.Through), parts[2]
		replaced = append(replaced, f)
	}
	return joined, replaced
}

// FirstBatch returns as many of some files as one commit can account for.
func FirstBatch(l *state.Ledger, files []bucket.Object) []bucket.Object {
	size, seen := 0, map[string]bool{}
	for i, o := range files {
		if i == BatchFiles || size > batchMarks {
			return files[:i]
		}
		if name := folderOf(l, o.Name); !seen[name] && l.Folders[name] != nil {
			seen[name], size = true, size+len(l.Folders[name].Marks)
		}
	}
	return files
}

// Merged returns the folders that account for some more files.
func Merged(l *state.Ledger, files []bucket.Object, now time.Time) (u Update) {
	changed := map[string]*state.Folder{}
	for _, o := range files {
		name, mark := folderOf(l, o.Name), markOf(o)
		if changed[name] == nil {
			f := *cmp.Or(l.Folders[name], &state.Folder{Name: name})
			f.Marks, f.Taken = slices.Clone(f.Marks), now
			changed[name], u.Changed = &f, append(u.Changed, &f)
		}
		changed[name].Marks = append(changed[name].Marks, mark[:]...)
	}
	return u
}

// Apply returns the folders after the update, and the entries that store it.
func (u Update) Apply(folders map[string]*state.Folder) (_ map[string]*state.Folder, entries []warehouse.Entry) {
	if len(u.Changed)+len(u.Removed) > 0 {
		folders = maps.Clone(folders)
	}
	for _, f := range u.Changed {
		f = new(*f)
		f.Revision++
		folders[f.Name], entries = f, append(entries, f.Entry())
	}
	for _, f := range u.Removed {
		delete(folders, f.Name)
		entries = append(entries, f.Removal())
	}
	return folders, entries
}
