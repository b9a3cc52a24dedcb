package dataflow

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/internal/bucket"
	"millrace/merger/deadletter"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// Nearly every Avro file of Datastream's has the rows of one table with one key, and none needs a decision of its own.
// Such a file is read by columns. At the first sign of anything else it is read again, row by row.
// TestBothWaysOfReadingAgree holds the two to the same result.

// batchLetters ends a batch of Datastream's files.
const batchLetters = 1000

// TakeFiles takes some of Datastream's files, and returns how many. It leaves the rest once it has that many bytes, unless that is 0.
func (r *Router) TakeFiles(ctx context.Context, objects []bucket.Object, enough int64) (taken int, _ error) {
	for group := range slices.Chunk(objects, max(2, runtime.GOMAXPROCS(0))) {
		if enough > 0 && (r.spool.size.Load() >= enough || r.letters >= batchLetters) {
			break
		}
		files := make([]*bulkFile, len(group))
		var readers sync.WaitGroup
		for i, o := range group {
			files[i] = &bulkFile{router: r, letter: deadletter.Letter{File: change.File{Name: o.Name, Size: o.Size}, Flat: true}}
			readers.Go(func() { files[i].err = files[i].read(ctx) })
		}
		readers.Wait()
		for _, f := range files {
			if err := f.keep(ctx); err != nil {
				return 0, err
			}
			taken++
		}
	}
	return taken, nil
}

// bulkFile is a file that is read by columns.
type bulkFile struct {
	router *Router
	letter deadletter.Letter
	in     *avro.ColumnReader
	// err is why it must be read row by row.
	err error

	table    change.Name
	observed schema.Observed
	// key are the places of the key's fields in the payload.
	key []int
	// constants are the fields of the source's metadata that must be the same in every row, and first their values.
	constants []int
	first     [][]byte
	hexBytes  bool
	rows      int64
	sections  []*section
}

func (f *bulkFile) read(ctx context.Context) error {
	r, file := f.router, &f.letter.File
	if !strings.HasSuffix(strings.ToLower(file.Name), ".avro") || r.Shaping.Ignored != nil || len(r.NameFields) > 0 {
		return avro.ErrIrregular
	}
	return r.Cuts.Download(ctx, file, func(in io.Reader) (err error) {
		f.in, err = avro.NewColumnReader(in, file.Size, "uuid", "read_timestamp", "source_timestamp", "read_method")
		var b row.Batch
		for err == nil {
			if err = cmp.Or(ctx.Err(), f.in.Read()); errors.Is(err, io.EOF) && f.rows > 0 {
				return nil
			} else if err == nil {
				err = f.takeRows(&b)
			}
		}
		return err
	})
}

// keep adds the rows to the batch.
func (f *bulkFile) keep(ctx context.Context) error {
	r := f.router
	if f.err != nil {
		return r.takeOrPost(ctx, f.letter, nil)
	}
	t, err := r.Table(ctx, f.table, f.table, nil)
	if err != nil {
		return err
	} else if t == nil || !f.suits(t) {
		return r.takeOrPost(ctx, f.letter, nil)
	}
	file := r.newFileRouter(f.letter)
	file.routes[f.table] = &route{observed: f.observed, sections: f.sections}
	file.keep()
	return nil
}

// suits reports whether a table surely takes every row.
func (f *bulkFile) suits(t *state.Table) bool {
	return t.Mode != state.AppendOnly && !slices.ContainsFunc(f.observed.Columns, func(field change.Column) bool {
		at := schema.Find(t.Columns, field.Name)
		if at < 0 || t.Columns[at].Pinned.Kind == "" {
			return false
		}
		pinned := t.Columns[at].Pinned
		return pinned.Kind == change.Bytes || pinned != field.Type && !schema.Widens(field.Type, pinned) || field.Kind == change.Uint64
	})
}

// field is one of a record's, or none.
type field struct {
	*row.Vector
	kind    change.Kind
	scratch []byte
}

func fieldOf(r *avro.Record, name string) *field {
	if at := r.Find(name); at >= 0 {
		return &field{Vector: &r.Vectors[at], kind: r.Columns[at].Kind}
	}
	return &field{}
}

func (f *field) null(at int) bool { return f.Vector == nil || f.Null[at] }

func (f *field) textual() bool { return f.kind == change.Text || f.kind == change.JSON }

func (f *field) whole() bool { return f.kind == change.Int32 || f.kind == change.Int64 }

// text is good until the next call.
func (f *field) text(at int) []byte {
	if f.null(at) {
		return nil
	} else if f.textual() {
		return f.Bytes(at)
	}
	f.scratch = strconv.AppendInt(f.scratch[:0], f.Ints[at], 10)
	return f.scratch
}

// millis is a time of the envelope's, or -1.
func (f *field) millis(at int) int64 {
	switch {
	case f.null(at):
		return -1
	case f.kind == change.Timestamp:
		return f.Ints[at] / 1000
	case f.whole() && f.Ints[at] < 253402300800_000:
		return f.Ints[at]
	}
	return -1
}

// copyTo appends the value to a vector of text.
func (f *field) copyTo(v *row.Vector, at int) {
	if f.null(at) {
		v.AddNull()
	} else {
		v.AddBytes(f.text(at))
	}
}

// begin settles, from the first row, the table, its columns and its key.
func (f *bulkFile) begin() error {
	r, source, payload := f.router, &f.in.Source, &f.in.Payload
	for i, c := range source.Columns {
		textual := c.Kind == change.Text || c.Kind == change.JSON
		if slices.Contains([]string{"schema", "database", "table", "primary_keys", sqlServerKeys}, c.Name) && textual {
			f.constants, f.first = append(f.constants, i), append(f.first, bytes.Clone(source.Vectors[i].Bytes(0)))
		} else if !textual && c.Kind != change.Int32 && c.Kind != change.Int64 && (c.Name != "is_deleted" || c.Kind != change.Bool) {
			return avro.ErrIrregular
		}
	}
	text := func(name string) string { return string(fieldOf(source, name).text(0)) }
	f.table = change.Name{Schema: cmp.Or(text("schema"), text("database")), Table: text("table")}
	oracle := source.Find("schema") >= 0 && source.Find("lsn") < 0
	if oracle || f.table.Schema == "" || f.table.Table == "" || strings.ContainsRune(f.table.String(), 0) || r.Shaping.Transforms(f.table) ||
		r.Files.Selected != nil && !r.Files.Selected(f.table) || r.CaptureHasBegun && source.Find("sequence") >= 0 {
		return avro.ErrIrregular
	}
	for i, c := range payload.Columns {
		private := r.Files.Privacy.Rule != nil && r.Files.Privacy.Of(change.ColumnName{Name: f.table, Column: c.Name}) != change.Shown
		if private || c.Name == "" || strings.HasPrefix(payload.Names[i], "_metadata_") || strings.ContainsRune(c.Name, 0) {
			return avro.ErrIrregular
		}
	}
	f.observed.Columns = slices.Concat([]change.Column{schema.Order, schema.Round}, payload.Columns)
	if source.Find("lsn") >= 0 {
		f.observed.Columns = append(f.observed.Columns, change.Column{Name: warehouse.LSNColumn, Type: change.Type{Kind: change.Text}})
	}
	return f.findKey(cmp.Or(text("primary_keys"), text(sqlServerKeys)))
}

func (f *bulkFile) findKey(primary string) error {
	var key []string
	if f.router.Files.LogicalKey != nil {
		key = f.router.Files.LogicalKey(f.table)
	}
	f.observed.KeyGiven = key != nil
	if key == nil && json.Unmarshal([]byte(primary), &key) != nil || len(key) == 0 {
		return avro.ErrIrregular
	}
	payload := &f.in.Payload
	for _, name := range key {
		at := keyField(len(payload.Names), func(i int) string { return payload.Names[i] }, name)
		if at < 0 {
			return avro.ErrIrregular
		}
		f.key, f.observed.Key = append(f.key, at), append(f.observed.Key, payload.Columns[at].Name)
	}
	return nil
}

// regular reports whether the reader's rows are all of the first row's table, and have a key.
func (f *bulkFile) regular() bool {
	for i, at := range f.constants {
		for r := range f.in.Rows {
			if !bytes.Equal(f.in.Source.Vectors[at].Bytes(r), f.first[i]) {
				return false
			}
		}
	}
	return f.observed.KeyGiven || !slices.ContainsFunc(f.key, func(at int) bool { return slices.Contains(f.in.Payload.Vectors[at].Null, true) })
}

// takeRows spools the reader's rows.
func (f *bulkFile) takeRows(b *row.Batch) error {
	if f.rows == 0 {
		if err := f.begin(); err != nil {
			return err
		}
	}
	b.Reset(len(f.observed.Columns))
	b.Rows = f.in.Rows
	if !f.regular() || !f.fillMetadata(b) {
		return avro.ErrIrregular
	}
	for at := range f.in.Payload.Vectors { // they follow the order and the round
		b.Payload[2+at], f.in.Payload.Vectors[at] = f.in.Payload.Vectors[at], b.Payload[2+at]
	}
	if check := f.router.CheckRows; check != nil {
		refuses := check(f.observed.Columns, b)
		for at := 0; refuses != nil && at < b.Rows; at++ {
			if refuses(at) != "" {
				return avro.ErrIrregular
			}
		}
	}
	f.sections = append(f.sections, f.router.spool.write(b, f.observed.Columns, f.hexBytes))
	return nil
}

// fillMetadata gives the batch what flatten gives a row. It reports false if a row lacks some of that.
func (f *bulkFile) fillMetadata(b *row.Batch) bool {
	envelope := func(name string) *field { return fieldOf(&f.in.Envelope, name) }
	source := func(name string) *field { return fieldOf(&f.in.Source, name) }
	uuid, method, time, readTime := envelope("uuid"), envelope("read_method"), envelope("source_timestamp"), envelope("read_timestamp")
	lsn, sequence, gtid, changeType, isDeleted, original := source("lsn"), source("sequence"), source("gtid"), source("change_type"), source("is_deleted"), source("original")
	places := [][2]*field{{source("binlog_file"), source("binlog_position")}, {source("log_file"), source("log_position")}}
	if !uuid.textual() || !method.textual() || source("scn").Vector != nil || isDeleted.Vector != nil && isDeleted.kind != change.Bool {
		return false
	}
	orders, rounds := &b.Payload[0], &b.Payload[1]
	var sum [8]byte
	for at := range b.Rows {
		place := places[0]
		if place[0].null(at) {
			place = places[1]
		}
		f.rows++
		s := stamp{
			millis: time.millis(at), readMillis: readTime.millis(at), row: f.rows, lsn: lsn.text(at), file: place[0].text(at), offset: place[1].text(at),
			sequence: sequence.text(at), gtid: gtid.text(at), uuid: uuid.text(at), changeType: changeType.text(at),
		}
		if s.millis < 0 || s.readMillis < 0 || len(method.text(at)) == 0 || !place[1].null(at) && !place[1].whole() {
			return false
		}
		s.deleted = !isDeleted.null(at) && isDeleted.Ints[at] != 0 || string(s.changeType) == change.Delete.String() || string(s.changeType) == change.UpdateDelete.String()
		binary.BigEndian.PutUint64(sum[:], f.in.Sums[at])
		copy(s.sum[:], sum[:])
		orders.Data = s.appendOrder(orders.Data)
		orders.AddBytes(nil)
		rounds.AddInt(f.router.Round)

		sourceType, _, _ := bytes.Cut(method.text(at), []byte("-"))
		if f.hexBytes = string(sourceType) == "mysql"; !f.hexBytes && !knownSource(string(sourceType)) {
			return false
		}
		b.SourceTime.AddInt(s.millis / 1000 * 1e6)
		b.ReadTime.AddInt(s.readMillis / 1000 * 1e6)
		b.SourceType.AddBytes(sourceType)
		b.Deleted.AddBool(s.deleted)
		b.Sequence.AddNull()
		method.copyTo(&b.ReadMethod, at)
		changeType.copyTo(&b.ChangeType, at)
		uuid.copyTo(&b.UUID, at)
		if len(original.text(at)) > 0 {
			original.copyTo(&b.Original, at)
		}
		if lsn.Vector != nil {
			lsn.copyTo(&b.Payload[len(b.Payload)-1], at)
		} else if place[0].copyTo(&b.LogFile, at); !place[1].null(at) {
			b.LogPosition.AddInt(place[1].Ints[at])
		}
		b.Original.Pad(at + 1)
		b.LogFile.Pad(at + 1)
		b.LogPosition.Pad(at + 1)
	}
	for at := b.Rows - 1; at >= 0; at-- { // the last is most often the latest
		if order := orders.Bytes(at); string(order) > f.observed.KeyOrder {
			f.observed.KeyOrder = string(order)
		}
	}
	return true
}
