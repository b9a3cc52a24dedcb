package merger

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/change"
)

// The names of the ledger's entries.
const (
	headerEntry = "warehouse"
	shardEntry  = "shard "
	tableEntry  = "table "
	folderEntry = "folder "
)

// Shard is one of the mergers that split a stream's tables. It counts from 1.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Whole is the shard of a merger that has every table.
var Whole = Shard{1, 1}

func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

// Has reports whether a table is the shard's. A copy that will replace a table goes with that table.
func (s Shard) Has(table change.Name) bool {
	return int(crc32.ChecksumIEEE([]byte(table.Original().String()))%uint32(s.Count)) == s.Index-1
}

// Ledger is what mergers store in the warehouse, as one shard sees it. The JSON
// form of its entries only ever gains fields.
type Ledger struct {
	Progress
	Tables map[change.Name]*Target
	// Folders account for the files that no cut names, by name.
	Folders map[string]*Folder

	header header
	others []Progress
}

// header is the entry that every shard's progress is checked against.
type header struct {
	Format   int   `json:"format"`
	Revision int64 `json:"revision"`
	// Shards is how many mergers split the tables now.
	Shards int `json:"shards"`
}

// Progress is how far a shard has come.
type Progress struct {
	Shard    Shard  `json:"shard"`
	Revision int64  `json:"revision"`
	Stream   string `json:"stream"`
	Cut      int64  `json:"cut"`
	Sum      uint32 `json:"crc32c,omitempty"` // of that cut
	Sequence int64  `json:"sequence"`
	// Round counts the batches that had loose rows.
	Round int64 `json:"round,omitempty"`
	// AsOf is the source's time at that cut.
	AsOf time.Time `json:"as_of"`
	// Plan is a batch that was begun, and may be done for some tables.
	Plan *Plan `json:"plan,omitempty"`

	// Billed counts the bytes that the warehouse has charged for.
	Billed int64 `json:"billed,omitempty"`
	Budget Usage `json:"budget,omitzero"`
	Pace

	// Expired is the last cut that was removed from the bucket.
	Expired      int64  `json:"expired,omitempty"`
	FileMarks    []Mark `json:"file_marks,omitempty"`
	StagingMarks []Mark `json:"staging_marks,omitempty"`
}

// Target is a source table's place in the warehouse.
type Target struct {
	Source   change.Name `json:"source"`
	Replica  change.Name `json:"replica"`
	Staging  change.Name `json:"staging"`
	Revision int64       `json:"revision"`
	// Turn is the last that committed the table, and Cut the last cut that it has.
	Turn string `json:"turn,omitempty"`
	Cut  int64  `json:"cut"`

	// Columns and Key describe the rows that are being staged now.
	Columns    []Column           `json:"columns"`
	Key        []int              `json:"key,omitempty"`
	Logical    bool               `json:"logical,omitempty"`
	References []change.Reference `json:"references,omitempty"`
	// Staged is every column of staging that has held a source column.
	Staged []Column `json:"staged"`
	// Staging holds the sequences after Expired, up to Last.
	Expired int64 `json:"expired,omitempty"`
	Last    int64 `json:"last,omitempty"`

	// Exists is true if there is a replica, and Following if logged changes continue it.
	Exists    bool `json:"exists"`
	Following bool `json:"following"`
	// Base is the sequence of the backfill or the event that the replica was built from.
	Base int64 `json:"base,omitempty"`
	// Altered is that of the last event that changed its rows or its key in place.
	Altered int64 `json:"altered,omitempty"`
	Wants   *Want `json:"wants,omitempty"`
	// Backfill is where an unfinished backfill began.
	Backfill *Mark `json:"backfill,omitempty"`
	// Missed is true if cascades have not been applied to that backfill's rows.
	Missed bool `json:"missed,omitempty"`
	// Withheld is true if that backfill is done, and waits for those or for a dead letter.
	Withheld bool     `json:"withheld,omitempty"`
	Letters  []Letter `json:"letters,omitempty"`
	// Behind is the source's time from which the replica lacks changes, while it waits for a backfill.
	Behind time.Time `json:"behind,omitzero"`
	// Stopped is set from the warehouse's refusal of its work until it has caught up again.
	Stopped *Stop `json:"stopped,omitempty"`
	// First is true within the first transaction that works on it.
	First bool `json:"-"`

	Mode Mode `json:"mode,omitempty"`
	// Adopted is true if its tables were the template's. Kept has, by folded name, the types that columns had then.
	Adopted bool                   `json:"adopted,omitempty"`
	Kept    map[string]change.Type `json:"kept,omitempty"`
	// Inherited is true while the replica's rows are ones that a start with no backfill is to continue.
	Inherited bool `json:"inherited,omitempty"`
	Looseness

	Changes int64     `json:"changes"`
	Merged  time.Time `json:"merged,omitzero"`
}

// Rebuildable reports whether staging still holds all that the replica was made of.
func (t *Target) Rebuildable() bool { return t.Expired < t.Base && t.Altered < t.Base }

// Keeper is whatever has a ledger.
type Keeper interface {
	// Entries returns the latest revision of each entry.
	Entries(ctx context.Context) ([]Entry, error)
}

// ReadLedger returns a shard's view of a warehouse.
func ReadLedger(ctx context.Context, w Keeper, shard Shard) (*Ledger, error) {
	entries, err := w.Entries(ctx)
	if err != nil {
		return nil, err
	}
	l := &Ledger{Progress: Progress{Shard: shard}, Tables: map[change.Name]*Target{}, Folders: map[string]*Folder{}}
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == headerEntry }); i >= 0 {
		err = json.Unmarshal([]byte(entries[i].State), &l.header)
		if l.header.Format > 0 && l.header.Format != change.Format {
			return nil, change.OtherFormat("the warehouse", l.header.Format)
		}
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		err = l.add(entries[i])
	}
	if err != nil {
		return nil, &change.Problem{Cause: "the warehouse's ledger is damaged", Err: err, Fix: "restore it from a backup"}
	}
	// After a change in the number of shards, each begins where all the old ones had come.
	if floor := l.floor(); floor.Cut > l.Cut {
		l.Stream, l.Cut, l.Sum, l.Sequence, l.AsOf = floor.Stream, floor.Cut, floor.Sum, floor.Sequence, floor.AsOf
	}
	for _, p := range l.others {
		l.Expired, l.Round = max(l.Expired, p.Expired), max(l.Round, p.Round)
	}
	return l, nil
}

func (l *Ledger) add(e Entry) (err error) {
	switch {
	case e.Name == shardEntry+l.Shard.String():
		err = json.Unmarshal([]byte(e.State), &l.Progress)
	case strings.HasPrefix(e.Name, shardEntry):
		l.others = append(l.others, Progress{})
		err = json.Unmarshal([]byte(e.State), &l.others[len(l.others)-1])
	case strings.HasPrefix(e.Name, tableEntry):
		t := new(Target)
		err = json.Unmarshal([]byte(e.State), t)
		l.Tables[t.Source] = t
	case strings.HasPrefix(e.Name, folderEntry):
		f := new(Folder)
		err = json.Unmarshal([]byte(e.State), f)
		l.Folders[f.Name] = f
	}
	return err
}

// floor is the progress that every table has made.
func (l *Ledger) floor() (floor Progress) {
	splits := map[int][]Progress{l.Shard.Count: {l.Progress}}
	for _, p := range l.others {
		splits[p.Shard.Count] = append(splits[p.Shard.Count], p)
	}
	for count, shards := range splits {
		slowest := slices.MinFunc(shards, func(a, b Progress) int { return int(a.Cut - b.Cut) })
		if len(shards) == count && slowest.Cut > floor.Cut {
			floor = slowest
		}
	}
	return floor
}

// Midway reports whether any shard has begun a batch and not finished it.
func (l *Ledger) Midway() bool {
	return l.Plan != nil || slices.ContainsFunc(l.others, func(p Progress) bool { return p.Plan != nil })
}

// Own returns the shard's tables, by name.
func (l *Ledger) Own() (targets []*Target) {
	for _, name := range slices.SortedFunc(maps.Keys(l.Tables), change.Name.Compare) {
		if l.Shard.Has(name) {
			targets = append(targets, l.Tables[name])
		}
	}
	return targets
}

// advance makes a new revision of the shard's progress, and returns the entries
// that store it. They fail if mergers that split the tables another way are at work.
func (l *Ledger) advance() ([]Entry, error) {
	l.Revision++
	entries := []Entry{entry(shardEntry+l.Shard.String(), l.Revision, &l.Progress)}
	if l.header.Shards == l.Shard.Count {
		return append(entries, Entry{Name: headerEntry, Revision: l.header.Revision + 1}), nil
	}
	revisions := map[Shard]int64{}
	for _, p := range l.others {
		if revisions[p.Shard] = p.Revision; p.Plan != nil {
			return nil, fmt.Errorf("shard %s has begun a batch; it must finish that before the number of shards can change", p.Shard)
		}
	}
	for i := range l.header.Shards {
		old := Shard{i + 1, l.header.Shards}
		entries = append(entries, Entry{Name: shardEntry + old.String(), Revision: revisions[old] + 1})
	}
	l.header = header{Format: change.Format, Revision: l.header.Revision + 1, Shards: l.Shard.Count}
	return append(entries, entry(headerEntry, l.header.Revision, &l.header)), nil
}

func (t *Target) entry() Entry {
	return entry(tableEntry+strconv.QuoteToASCII(t.Source.Schema)+"."+strconv.QuoteToASCII(t.Source.Table), t.Revision, t)
}

func entry[T *header | *Progress | *Target | *Folder](name string, revision int64, v T) Entry {
	state, _ := json.Marshal(v) // these types always marshal
	return Entry{name, revision, string(state)}
}

func (l *Ledger) clone() *Ledger {
	next := *l
	next.Tables = maps.Clone(l.Tables)
	return &next
}
