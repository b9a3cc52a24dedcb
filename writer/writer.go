// Package writer rolls records into files and commits them with cuts.
//
// Nothing counts until a cut names it, and of two writers only one can create a
// cut. TestCrashAtEveryStep and TestSecondWriterIsFenced hold it to that, and
// TestMemoryIsBoundedAcrossTables to a fixed buffer for any number of tables.
package writer

import (
	"context"
	"crypto/rand"
	"log/slog"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/notify"
)

// maxBuffered bounds the memory of all open files' blocks together.
const maxBuffered = 32 << 20

// Options are a writer's settings and surroundings.
type Options struct {
	Bucket    bucket.Bucket
	Publisher notify.Publisher
	Layout    change.Layout
	FileSize  int64
	Codec     avro.Codec
	// SchemaFiles puts an Avro schema beside each file of JSON, and Placeholders an empty object for each folder.
	SchemaFiles, Placeholders bool
	Now                       func() time.Time
	Log                       *slog.Logger
	// Fence, if set, must succeed before a cut's files are stored, and again before the cut is.
	Fence func(context.Context) error
	// Committed, if set, is called with each cut once it is durable.
	Committed func(*change.Cut)
}

// Writer builds the next cut. It is used by one goroutine, though each Chunk
// may be filled on another. After an error it must be closed, and a new one
// made from the latest cut.
type Writer struct {
	Options
	id      int32 // keeps this writer's object names apart from any other's
	stream  string
	number  int64 // of the latest cut begun
	schemas string
	// These are the checksums of the schemas, and of the latest cut that is committed.
	schemasSum, previous uint32

	open     map[change.Name]map[stripe]*series
	held     map[change.Name]bool // the tables that have files or events
	buffered int
	packer   packer
	files    []*file
	events   []change.Event
	links    [][2]change.Name
	reached  []change.Name

	committing chan error      // nil unless a commit is under way
	folders    map[string]bool // that the latest cut with files had placeholders for
	swept      bool            // no earlier cut has left an intent
}

// stripe tells apart the files that one table has open.
type stripe struct {
	kind change.File
	// keys is the schema of a file of Keys, which may change with no event.
	keys *change.Table
}

// New returns a writer that continues after a cut, or begins a stream if that is nil.
func New(o Options, last *change.Cut) *Writer {
	w := &Writer{Options: o, id: mathrand.Int32(), stream: rand.Text(), open: map[change.Name]map[stripe]*series{}, held: map[change.Name]bool{}}
	if o.Fence == nil {
		w.Fence = func(context.Context) error { return nil }
	}
	if last != nil {
		w.stream, w.number, w.schemas, w.schemasSum, w.previous = last.Stream, last.Number, last.Schemas, last.SchemasSum, last.Sum
	}
	return w
}

// Output returns where a table's logged rows go, for files that have the partition and the flags of one.
// It is good until the next event or cut.
func (w *Writer) Output(t *change.Table, kind change.File) change.Output {
	key := stripe{kind: kind}
	if kind.Keys {
		key.keys = t
	}
	s := w.open[t.Name][key]
	if s == nil {
		s = w.newSeries(t, kind, &w.packer)
		s.grew = w.grew
		if w.open[t.Name] == nil {
			w.open[t.Name] = map[stripe]*series{}
		}
		w.open[t.Name][key], w.held[t.Name] = s, true
	}
	return s
}

// grew accounts for a block's new memory, and frees all blocks when there is too much.
func (w *Writer) grew(bytes int) error {
	if w.buffered += bytes; w.buffered <= maxBuffered {
		return nil
	}
	w.buffered = 0
	for _, partitions := range w.open {
		for _, s := range partitions {
			if err := s.release(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Event adds a table event to the next cut, and closes that table's files.
func (w *Writer) Event(e change.Event) error {
	w.events, w.held[e.Table] = append(w.events, e), true
	return w.closeTable(e.Table)
}

// Link notes in the next cut that two tables changed together.
func (w *Writer) Link(a, b change.Name) { w.links = append(w.links, [2]change.Name{a, b}) }

// Reach notes in the next cut that a cascade may act on a table.
func (w *Writer) Reach(name change.Name) {
	if !slices.Contains(w.reached, name) {
		w.reached = append(w.reached, name)
	}
}

func (w *Writer) closeTable(name change.Name) error {
	for _, s := range w.open[name] {
		if err := s.release(); err != nil {
			return err
		}
		w.files, s.files = append(w.files, s.files...), nil
	}
	delete(w.open, name)
	return nil
}

// Holds reports whether the next cut would hold logged rows or events of a table.
func (w *Writer) Holds(name change.Name) bool { return w.held[name] }

// Dirty reports whether the next cut would hold rows or events.
func (w *Writer) Dirty() bool { return len(w.open)+len(w.files)+len(w.events) > 0 }

// Close waits for a commit that is under way, and drops all that came after it.
func (w *Writer) Close() error {
	err := w.Wait()
	_ = w.packer.wait() // its files are dropped
	for _, partitions := range w.open {
		for _, s := range partitions {
			abort(s.files)
		}
	}
	abort(w.files)
	return err
}

// Chunk returns an output for part of a table's backfill. Chunks are filled side by side, so each packs its own blocks.
func (w *Writer) Chunk(t *change.Table) change.Chunk {
	return &chunk{w.newSeries(t, change.File{Partition: change.NoPartition, Backfill: true}, &packer{inline: true}), w}
}

type chunk struct {
	*series
	writer *Writer
}

func (c *chunk) Close() error {
	defer func() { c.packer.scratch = nil }()
	return c.release()
}

func (c *chunk) Keep()    { c.writer.files, c.files = append(c.writer.files, c.files...), nil }
func (c *chunk) Discard() { abort(c.files) }
