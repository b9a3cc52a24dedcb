package lake

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/parquetfile"
)

const (
	// FileRows ends a data file.
	FileRows = 2 << 20
	// FileBytes does so too.
	FileBytes = 256 << 20
	// runBytes is about how much is sorted at once, for a table that is partitioned or sorted.
	runBytes = 64 << 20
)

var firstRows = func() (rows [row.BatchRows]int32) {
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}()

// FirstRows lists that many rows of a batch. The list must not be changed.
func FirstRows(count int) []int32 { return firstRows[:count:count] }

// Observer is told which file each row goes to, in the order of the file.
type Observer interface {
	Wrote(f *File, columns []row.Vector, rows []int32)
	// Closed is called while the file is being stored, and only its Path is known.
	Closed(f *File) error
}

// Writer adds rows to a draft, which has them once the writer is closed.
type Writer struct {
	draft    *Draft
	fields   []parquetfile.Field
	observer Observer
	// parts and keys have the place of each column that the layout goes by.
	parts, keys []int
	// run has the rows that wait to be sorted, and runSize is about their memory.
	run     []row.Vector
	runSize int
	// open has a file for each partition, and openRows counts the rows in those.
	open     map[string]*openFile
	openRows int
	done     []*File
}

type openFile struct {
	*output
	file      *File
	partition map[int]any
	rows      int
	runs      int
}

// Labelled is an observer whose rows have so many more columns than are written.
type Labelled interface{ Labels() int }

// NewWriter takes the columns that the rows have. The observer may be nil.
func (d *Draft) NewWriter(columns []warehouse.Column, observer Observer) (*Writer, error) {
	fields, err := d.fields(columns)
	w := &Writer{draft: d, fields: fields, observer: observer, open: map[string]*openFile{}}
	place := func(id int) int {
		return slices.IndexFunc(fields, func(f parquetfile.Field) bool { return f.ID == id })
	}
	for _, f := range d.layout.spec.Fields() {
		w.parts = append(w.parts, place(f.SourceID()))
	}
	for _, f := range d.layout.order.Fields() {
		w.keys = append(w.keys, place(f.SourceID()))
	}
	if err == nil && slices.Contains(slices.Concat(w.parts, w.keys), -1) {
		err = &change.Problem{Cause: d.Name.String() + " is partitioned or sorted by a column that Millrace did not make", Fix: "undo the change to it"}
	}
	return w, err
}

// Write adds some rows of some columns. Those after the writer's own are only for an observer that is Labelled.
func (w *Writer) Write(ctx context.Context, columns []row.Vector, rows []int32) error {
	if len(rows) == 0 {
		return nil
	} else if w.parts == nil && w.keys == nil {
		return w.append(ctx, "", columns, rows)
	}
	if w.run == nil {
		width := len(w.fields)
		if labelled, ok := w.observer.(Labelled); ok {
			width += labelled.Labels()
		}
		w.run = make([]row.Vector, width)
	}
	for i := range w.run {
		before := len(w.run[i].Data)
		for _, at := range rows {
			w.run[i].AddFrom(&columns[i], int(at))
		}
		w.runSize += len(w.run[i].Data) - before + 12*len(rows)
	}
	if w.runSize < runBytes {
		return nil
	}
	return w.endRun(ctx)
}

// partition returns a row's values for the spec, and appends text that is the same for all rows that have those.
func (w *Writer) partition(key []byte, columns []row.Vector, at int, values map[int]any) []byte {
	for i, f := range w.draft.layout.spec.Fields() {
		value := f.Transform.Apply(literal(&columns[w.parts[i]], at, w.fields[w.parts[i]].Type))
		if key = append(key, ','); value.Valid {
			key = strconv.AppendQuote(key, value.Val.String())
		}
		if values != nil && value.Valid {
			values[f.FieldID] = value.Val.Any()
		} else if values != nil {
			values[f.FieldID] = nil
		}
	}
	return key
}

// endRun gives each partition's file its rows, sorted.
func (w *Writer) endRun(ctx context.Context) error {
	if w.runSize == 0 {
		return nil
	}
	var key []byte
	partitions := map[string][]int32{}
	for at := range w.run[0].Null {
		key = w.partition(key[:0], w.run, at, nil)
		partitions[string(key)] = append(partitions[string(key)], int32(at))
	}
	for key, rows := range partitions {
		if w.keys != nil {
			slices.SortStableFunc(rows, w.compare)
		}
		if err := w.append(ctx, key, w.run, rows); err != nil {
			return err
		}
		if f := w.open[key]; f != nil {
			if err := f.EndGroup(); err != nil {
				return err
			}
		}
	}
	for i := range w.run {
		w.run[i].Reset()
	}
	w.runSize = 0
	return nil
}

func (w *Writer) compare(a, b int32) int {
	for i, place := range w.keys {
		v := &w.run[place]
		if order := row.Compare(v, int(a), v, int(b), w.fields[place].Type); order != 0 && w.draft.layout.order.Field(i).Direction == table.SortDESC {
			return -order
		} else if order != 0 {
			return order
		}
	}
	return 0
}

func (w *Writer) append(ctx context.Context, key string, columns []row.Vector, rows []int32) (err error) {
	f := w.open[key]
	if f == nil {
		f = &openFile{partition: map[int]any{}}
		if f.output, err = w.draft.newOutput(".parquet", w.fields, false); err != nil {
			return err
		}
		f.file, w.open[key] = newFile(f.path), f
		w.partition(nil, columns, int(rows[0]), f.partition)
	}
	if err := f.Write(columns, rows); err != nil {
		return err
	}
	if w.observer != nil {
		w.observer.Wrote(f.file, columns, rows)
	}
	f.rows, f.runs, w.openRows = f.rows+len(rows), f.runs+1, w.openRows+len(rows)
	switch {
	case f.rows >= FileRows || f.Size() >= FileBytes:
		return w.closeFile(ctx, key)
	case w.openRows >= 2*FileRows: // the observer may hold something for each
		return w.closeFiles(ctx)
	}
	return nil
}

func (w *Writer) closeFile(ctx context.Context, key string) error {
	f := w.open[key]
	args := table.DataFileArgs{Content: iceberg.EntryContentData, Spec: w.draft.layout.spec, PartitionValues: f.partition}
	if f.runs == 1 {
		args.SortOrderID = w.draft.layout.order.OrderID()
	}
	var observing errgroup.Group
	if w.observer != nil {
		observing.Go(func() error { return w.observer.Closed(f.file) })
	}
	data, err := f.store(ctx, args)
	if err = cmp.Or(err, observing.Wait()); err != nil {
		return err
	}
	delete(w.open, key)
	f.file.data, f.file.added = data, true
	w.openRows, w.done = w.openRows-f.rows, append(w.done, f.file)
	return nil
}

func (w *Writer) closeFiles(ctx context.Context) error {
	for key := range w.open {
		if err := w.closeFile(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// Close gives the draft the rows.
func (w *Writer) Close(ctx context.Context) error {
	if err := w.endRun(ctx); err != nil {
		return err
	} else if err := w.closeFiles(ctx); err != nil {
		return err
	}
	w.draft.files, w.done = append(w.draft.files, w.done...), nil
	return nil
}

// Abort drops the files that are unfinished. It does nothing after Close.
func (w *Writer) Abort() {
	for _, f := range w.open {
		f.abort()
	}
}
