package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

func digest(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// indexCache has the indexes of one replica, by the names that their files have or would have.
type indexCache struct {
	sync.Mutex
	folder string
	known  map[string]*index
}

// indexes makes and finds those of a replica's files, for its present identity.
type indexes struct {
	cache     *indexCache
	draft     *lake.Draft
	table     *warehouse.Table
	owner     string
	signature string
}

func (w *Warehouse) indexFolder(replica change.Name) string {
	return filepath.Join(w.Cache, "indexes", digest(replica.Schema, replica.Table))
}

func (w *Warehouse) indexesOf(d *lake.Draft, t *warehouse.Table, owner string) *indexes {
	cache, _ := w.indexes.LoadOrStore(t.Name, &indexCache{folder: w.indexFolder(t.Name), known: map[string]*index{}})
	return &indexes{cache: cache.(*indexCache), draft: d, table: t, owner: owner, signature: newIdentity(t, owner).signature(d)}
}

func (s *indexes) name(f *lake.File) string { return digest(f.Path, s.signature) }

// open makes the index if the cache lacks it.
func (s *indexes) open(ctx context.Context, f *lake.File) (*openIndex, error) {
	name := s.name(f)
	s.cache.Lock()
	x := s.cache.known[name]
	s.cache.Unlock()
	if x != nil && x.data != nil {
		return &openIndex{index: x, from: bytes.NewReader(x.data)}, nil
	}
	if file, err := os.Open(filepath.Join(s.cache.folder, name)); err == nil {
		if x == nil {
			x = readIndex(file, f.Rows())
		}
		if x != nil {
			s.remember(name, x)
			return &openIndex{index: x, from: file}, nil
		}
		_ = file.Close() // it was only read
	}
	builder, all := s.newBuilder(), roaring.New()
	all.AddRange(0, uint64(f.Rows()))
	err := project(s.draft, s.table.All()).read(ctx, f, all, builder.id.places(), func(b *batch) error {
		builder.Wrote(f, b.columns, b.rows)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.store(f, builder.files[f])
}

func (s *indexes) remember(name string, x *index) {
	s.cache.Lock()
	defer s.cache.Unlock()
	s.cache.known[name] = x
}

// store returns the index open, since its file may be removed at any time.
func (s *indexes) store(f *lake.File, rows *indexedRows) (*openIndex, error) {
	name := s.name(f)
	if len(rows.slots) <= memorySlots {
		var data bytes.Buffer
		x, err := encodeIndex(&data, rows.slots, rows.last)
		x.data = data.Bytes()
		s.remember(name, x)
		return &openIndex{index: x, from: bytes.NewReader(x.data)}, err
	}
	file, err := createIn(s.cache.folder)
	if err != nil {
		return nil, err
	}
	x, err := encodeIndex(file, rows.slots, rows.last)
	if err = cmp.Or(err, file.Sync()); err != nil { // after a power cut it must be whole, or not be there
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	if os.Rename(file.Name(), filepath.Join(s.cache.folder, name)) == nil {
		s.remember(name, x)
	}
	return &openIndex{index: x, from: file}, nil
}

// createIn makes a new file in a folder of the cache.
func createIn(folder string) (file *os.File, err error) {
	for range 3 { // the cache may be being removed
		if err = os.MkdirAll(folder, 0o700); err == nil {
			file, err = os.CreateTemp(folder, ".new")
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return file, err
}

// createUnnamed makes one that lasts until it is closed, even if the cache is removed.
func createUnnamed(folder string) (*os.File, error) {
	file, err := createIn(folder)
	if err == nil {
		_ = os.Remove(file.Name()) // it may have gone with the cache
	}
	return file, err
}

// prune forgets the indexes of the files that the draft does not have. No index may be in the making.
func (s *indexes) prune() {
	wanted := map[string]bool{}
	for _, f := range s.draft.Files() {
		wanted[s.name(f)] = true
	}
	s.cache.Lock()
	defer s.cache.Unlock()
	maps.DeleteFunc(s.cache.known, func(name string, _ *index) bool { return !wanted[name] })
	files, _ := os.ReadDir(s.cache.folder) // there may be none
	for _, file := range files {
		if !wanted[file.Name()] {
			_ = os.Remove(filepath.Join(s.cache.folder, file.Name())) // the next time tries again
		}
	}
}

// indexBuilder makes the indexes of the files that are being written. It implements lake.Observer.
type indexBuilder struct {
	indexes *indexes
	id      *identity
	files   map[*lake.File]*indexedRows
	order   []byte
}

type indexedRows struct {
	slots []slot
	last  []byte
}

func (s *indexes) newBuilder() *indexBuilder {
	return &indexBuilder{indexes: s, id: newIdentity(s.table, s.owner), files: map[*lake.File]*indexedRows{}}
}

// observer is nil for a table whose rows may never be looked for.
func (s *indexes) observer() lake.Observer {
	if len(s.table.Key) == 0 || s.table.Retention == warehouse.EveryChange {
		return nil
	}
	return s.newBuilder()
}

func (b *indexBuilder) Wrote(f *lake.File, columns []row.Vector, rows []int32) {
	indexed := b.files[f]
	if indexed == nil {
		indexed = new(indexedRows)
		b.files[f] = indexed
	}
	if len(indexed.slots)+len(rows) > cap(indexed.slots) { // append grows a large slice by only a quarter
		indexed.slots = slices.Grow(indexed.slots, len(indexed.slots)+len(rows))
	}
	for _, at := range rows {
		indexed.slots = append(indexed.slots, slot{b.id.hash(columns, int(at)), uint32(len(indexed.slots))})
		if b.order = b.id.appendOrder(b.order[:0], columns, int(at)); bytes.Compare(b.order, indexed.last) > 0 {
			indexed.last = append(indexed.last[:0], b.order...)
		}
	}
}

func (b *indexBuilder) Closed(f *lake.File) error {
	x, err := b.indexes.store(f, b.files[f])
	if delete(b.files, f); err == nil {
		x.close()
	}
	return err
}

func (e *editor) writeReplica(ctx context.Context, work func(*pipe) error) error {
	t := &e.change.Replica
	return writeTo(ctx, e.replica, t.All(), e.w.indexesOf(e.replica, t, e.owner).observer(), work)
}
