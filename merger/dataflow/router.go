// Package dataflow does what Google's Dataflow template does ahead of its MERGE. It finds Datastream's files,
// passes rows through a transform, and sends each to the table that it names, as typed batches with an order.
//
// Datastream's rows may come in any order and any number of times. TestOrderOfFilesChangesNothing in package merger holds it to that.
package dataflow

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
	"millrace/merger/cuts"
	"millrace/merger/deadletter"
	"millrace/merger/plan"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// Transform is a user's function.
type Transform interface {
	// Refresh is called before a batch.
	Refresh(ctx context.Context) error
	// Apply returns nothing to drop the event. Its errors are the event's, unless the context has ended. It is called concurrently.
	Apply(ctx context.Context, event string) (string, error)
}

// Shaping is what is done to rows on their way to the warehouse.
type Shaping struct {
	// Transform, if set, gets the rows of the tables that are Transformed.
	Transform   Transform
	Transformed func(change.Name) bool
	// Ignored fields become no columns. If it is nil they are IgnoredFields.
	Ignored []string
	// Stream, if set, replaces the events' stream_name.
	Stream string
}

// Transforms reports whether a table's rows pass through the function.
func (s *Shaping) Transforms(name change.Name) bool { return s.Transform != nil && s.Transformed(name) }

// UnknownTable holds the dead letters of files whose table is not known.
var UnknownTable = change.Name{Schema: "?", Table: "?"}

// Options are a router's surroundings.
type Options struct {
	Cuts    cuts.Store
	Shaping Shaping
	Files   Files
	// NameFields are those that the names' templates take from each row.
	NameFields []string
	// Table returns the table that some rows are sent to, and names it if it is new. It is nil if that table is exact.
	// The rows call it named, and the fields are pairs of a template's field and its value.
	Table     func(ctx context.Context, name, named change.Name, fields []string) (*state.Table, error)
	CheckRows warehouse.RowCheck
	// Round is the one that Datastream's rows get. CaptureHasBegun has it pass over the files that cuts will name.
	Round           int64
	CaptureHasBegun bool
	// Scratch is a folder for rows on their way to the warehouse.
	Scratch string
	Now     time.Time
	Log     *slog.Logger
}

// Router reads one batch's rows before its transactions begin, since only the rows say which tables and columns those are about.
type Router struct {
	Options
	// Tables has what has come for each so far, and Links the pairs between which rows have passed.
	Tables map[change.Name]*TableRows
	Links  [][2]change.Name

	began     string
	ignored   map[string]bool
	spool     *spool
	letters   int
	refreshed bool
}

// TableRows is what a batch has for one table.
type TableRows struct {
	schema.Observed
	Origins []change.Name
	Parts   []*Part
	Letters []deadletter.Posting
}

// Part is the rows that one file or letter has for a table.
type Part struct {
	plan.Part
	spool    *spool
	sections []*section
}

// NewRouter returns one that must be closed once its rows are staged.
func NewRouter(o Options) *Router {
	r := &Router{Options: o, Tables: map[change.Name]*TableRows{}, began: strconv.FormatInt(o.Now.Unix(), 10), ignored: map[string]bool{}}
	r.spool = newSpool(o.Scratch)
	ignored := o.Shaping.Ignored
	if ignored == nil {
		ignored = IgnoredFields()
	}
	for _, name := range ignored {
		r.ignored[name] = true
	}
	return r
}

// Close removes the rows.
func (r *Router) Close() { r.spool.close() }

// Shapes reports whether the rows of a table of capture's are changed or sent elsewhere. It takes the schemas that the table has in the batch.
func (r *Router) Shapes(name change.Name, schemas []*change.Table) bool {
	return r.Shaping.Transforms(name) || len(r.NameFields) > 0 || r.Shaping.Ignored != nil && slices.ContainsFunc(schemas, func(s *change.Table) bool {
		return s != nil && slices.ContainsFunc(avro.FieldNames(s), func(name string) bool { return r.ignored[name] })
	})
}

// For returns a table's rows, which may be none.
func (r *Router) For(name change.Name) *TableRows {
	if r.Tables[name] == nil {
		r.Tables[name] = new(TableRows)
	}
	return r.Tables[name]
}

func (r *Router) post(table change.Name, p deadletter.Posting) {
	rows := r.For(table)
	rows.Letters = append(rows.Letters, p)
	r.letters++
}

// TakeFile takes all of a cut's file, which has a schema, or else makes a letter of it.
func (r *Router) TakeFile(ctx context.Context, cut int64, f *change.File, s *change.Table) error {
	return r.takeOrPost(ctx, deadletter.Letter{Cut: cut, File: *f, Flat: true}, s)
}

func (r *Router) takeOrPost(ctx context.Context, l deadletter.Letter, s *change.Table) error {
	file := r.newFileRouter(l)
	cause, err := file.read(ctx, s)
	switch {
	case cause == deadletter.CauseMissing && l.Cut == 0:
		r.Log.Warn("a file has gone before it could be read", "file", l.File.Name)
	case cause != "":
		table := cmp.Or(file.source, UnknownTable)
		r.post(table, deadletter.OfFile(table, l, cause))
	}
	return err
}

// Replay takes the rows of a table's flat letter, or says why it cannot.
func (r *Router) Replay(ctx context.Context, t *state.Table, l deadletter.Letter, record deadletter.Record) (cause string, _ error) {
	origin := deadletter.Letter{Cut: l.Cut, File: l.File, Flat: true}
	if l.Row == 0 {
		origin.File.Name = record.File
		if l.Cut == 0 { // it may have been mended
			origin.File.Size = 2 * avro.MaxRow
		}
	}
	file := r.newFileRouter(origin)
	file.name, file.replays = l.ID, true
	if l.Row == 0 && l.Cut == 0 {
		return file.read(ctx, nil)
	} else if l.Row == 0 {
		return file.read(ctx, t.Schema)
	}
	f, err := flatOf(record, l)
	if err != nil {
		return err.Error(), nil
	}
	file.source = t.Source
	if err := r.refresh(ctx, t.Source); err != nil {
		return "", err
	}
	if f, err = r.shape(ctx, t.Source, f); f != nil {
		err = file.take(ctx, f)
	}
	if failure, failed := errors.AsType[rowFailure](err); failed {
		return failure.Error(), nil
	} else if err != nil {
		return "", err
	}
	file.keep()
	return "", nil
}

// errOwnFile passes over a file that a listing has found, and that the cuts will name.
var errOwnFile = errors.New("capture has written it")

// read takes all of the file or, if it returns a cause, none.
func (f *fileRouter) read(ctx context.Context, table *change.Table) (cause string, _ error) {
	err := f.readEvents(ctx, table)
	switch failure, failed := errors.AsType[rowFailure](err); {
	case errors.Is(err, errOwnFile):
		return "", nil
	case err == nil:
		f.keep()
		return "", nil
	case failed:
		return "too many of its rows fail, for example: " + failure.Error(), nil
	case cuts.Unreadable(err):
		return err.Error(), nil
	}
	return "", err
}

func (f *fileRouter) readEvents(ctx context.Context, table *change.Table) (err error) {
	file := &f.letter.File
	var types []byte
	if table != nil {
		types = avro.Schema(table)
	} else if types, err = schemaBeside(ctx, f.router.Cuts.Bucket, file.Name); err != nil {
		return err
	}
	return f.router.Cuts.Download(ctx, file, func(in io.Reader) error {
		return f.takeAll(ctx, avro.Events(file.Name, in, file.Size, types))
	})
}

// schemaBeside returns the schema of a file of JSON, or nil. Its extension may replace the file's, or follow it.
func schemaBeside(ctx context.Context, b bucket.Bucket, name string) ([]byte, error) {
	if !avro.IsLines(name) {
		return nil, nil
	}
	stem := strings.TrimSuffix(name, ".gz")
	for _, name := range slices.Compact([]string{stem[:strings.LastIndexByte(stem, '.')], stem, name}) {
		if types, err := bucket.Read(ctx, b, name+avro.SchemaExtension); !errors.Is(err, fs.ErrNotExist) {
			return types, err
		}
	}
	return nil, nil
}
