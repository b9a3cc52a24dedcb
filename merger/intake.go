package merger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
)

// Transform is a user's function.
type Transform interface {
	// Refresh is called before a batch.
	Refresh(ctx context.Context) error
	// Apply returns nothing to drop the event. Its errors are the event's, unless the context has ended.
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

// strays holds the dead letters of files whose table is not known.
var strays = change.Name{Schema: "?", Table: "?"}

const (
	// fileFailures is how many of a file's rows may become letters before the whole file does.
	// A transform's failures count for more, since a mended script takes the file whole.
	fileFailures, throwWeight, timeoutWeight = 2000, 20, 400
	// batchLetters ends a batch of Datastream's files.
	batchLetters = 1000
)

// intake reads a batch's loose rows before its transactions begin, since only the rows say which tables and columns those are about.
type intake struct {
	*batch
	round   int64
	began   string
	ignored map[string]bool
	fields  []string
	spool   spool
	inflows map[change.Name]*inflow
	// tightened are the loose tables that capture's cuts take over.
	tightened map[change.Name]bool
	sought    map[change.Name]bool // whose heritage is known
	// causes say, by id, why letters that were tried have failed again.
	causes    map[string]string
	letters   int
	refreshed bool
}

func newIntake(b *batch) *intake {
	in := &intake{
		batch: b, round: b.next.Round + 1, began: strconv.FormatInt(b.Now().Unix(), 10), ignored: map[string]bool{}, fields: b.Names.Fields(),
		spool: spool{dir: b.Scratch, numbers: map[change.Column]int{}}, inflows: map[change.Name]*inflow{},
		tightened: map[change.Name]bool{}, sought: map[change.Name]bool{}, causes: map[string]string{},
	}
	ignored := b.Shaping.Ignored
	if ignored == nil {
		ignored = IgnoredFields()
	}
	for _, name := range ignored {
		in.ignored[name] = true
	}
	return in
}

func (in *intake) transforms(name change.Name) bool {
	return in.Shaping.Transform != nil && in.Shaping.Transformed(name)
}

func (in *intake) inflow(name change.Name) *inflow {
	if in.inflows[name] == nil {
		in.inflows[name] = new(inflow)
	}
	return in.inflows[name]
}

// find returns a table's target, with the template's tables if it is new and there are any.
func (in *intake) find(ctx context.Context, name change.Name) (t *Target, _ error) {
	if t = in.next.Tables[name]; !in.sought[name] {
		adopted, err := in.adopt(ctx, t)
		if err == nil {
			t = adopted
		} else if err = fmt.Errorf("look for the tables of %s: %w", name, err); in.traits.Refuses(err) {
			in.rejected[name] = err
		} else {
			return nil, err
		}
		in.next.Tables[name], in.sought[name] = t, true
	}
	return t, nil
}

func (in *intake) gather(ctx context.Context) error {
	names := slices.SortedFunc(maps.Keys(in.steps), change.Name.Compare)
	for _, name := range names {
		t, err := in.find(ctx, name)
		if err != nil {
			return err
		}
		in.sort(t)
	}
	for _, name := range names {
		if t := in.next.Tables[name]; in.inflows[name] != nil {
			if err := in.takeSteps(ctx, t); err != nil {
				return err
			}
		}
	}
	if err := in.takeFiles(ctx); err != nil {
		return err
	} else if err := in.takeLetters(ctx); err != nil {
		return err
	}
	in.regroup()
	return nil
}

// sort decides whether a table that the cuts name is loose.
func (in *intake) sort(t *Target) {
	steps, schemas, backfilled := in.steps[t.Source], []*change.Table{t.sourceSchema()}, false
	for _, s := range steps {
		if s.event != nil {
			schemas, backfilled = append(schemas, s.event.Schema), backfilled || s.event.Kind == change.BackfillBegun
		}
	}
	shaped := in.transforms(t.Source) || t.Mode == Appended || len(in.fields) > 0 || slices.ContainsFunc(schemas, func(s *change.Table) bool {
		return s != nil && in.Shaping.Ignored != nil && slices.ContainsFunc(avro.FieldNames(s), func(name string) bool { return in.ignored[name] })
	})
	first := in.firstEvent(t.Source)
	switch {
	case shaped:
		in.inflow(t.Source)
	case !t.Loose:
	case t.Schema == nil && first.Schema != nil && first.Kind != change.Altered:
		in.tightened[t.Source] = true
	case t.Schema != nil && backfilled: // what it has is replaced, so it can be exact again
		in.tightened[t.Source] = true
		in.steps[t.Source] = slices.Insert(steps, 0, step{cut: steps[0].cut, event: &change.Event{Kind: change.SchemaChanged, Table: t.Source, Schema: t.Schema}})
	default:
		in.inflow(t.Source)
	}
}

// takeSteps reads a loose table's files, and finds what its events outdate.
func (in *intake) takeSteps(ctx context.Context, t *Target) error {
	schema, begun, floor := t.sourceSchema(), t.Begun, int64(0)
	for _, s := range in.steps[t.Source] {
		if s.file != nil {
			if _, err := in.takeFile(ctx, Letter{Cut: s.cut, File: *s.file}, schema, false); err != nil {
				return err
			}
			continue
		}
		switch schema = cmp.Or(s.event.Schema, schema); s.event.Kind {
		case change.BackfillBegun:
			begun = s.event.Sequence
		case missed:
			begun = 0
		case change.BackfillDone:
			if begun < s.event.Sequence {
				floor = max(floor, begun)
			}
		case change.Truncated, change.Dropped:
			floor = s.event.Sequence
		}
	}
	if floor == 0 {
		return nil
	}
	for name, other := range in.next.Tables {
		p := Prune{Before: ownPrefix(floor), Suffix: originSuffix(t.Source)}
		if name == t.Source {
			p.Floor = ownOrder
		} else if !slices.Contains(other.Origins, t.Source) && (in.inflows[name] == nil || !slices.Contains(in.inflows[name].origins, t.Source)) {
			continue
		}
		in.inflow(name).prunes, in.links = append(in.inflow(name).prunes, p), append(in.links, [2]change.Name{t.Source, name})
	}
	return nil
}

// takeFiles reads Datastream's. Unless the plan is stored, it leaves some to the next batch once there is enough.
func (in *intake) takeFiles(ctx context.Context) (err error) {
	if in.Files != nil && in.next.Plan != nil { // no listing has come before it
		if in.search.begun, err = in.hasBegun(ctx); err != nil {
			return err
		}
	}
	for i, o := range in.Files {
		if in.next.Plan == nil && (in.spool.size >= in.traits.BatchBytes/2 || in.letters >= batchLetters) {
			in.Files = in.Files[:i]
			break
		}
		if _, err := in.takeFile(ctx, Letter{File: change.File{Name: o.Name, Size: o.Size}}, nil, false); err != nil {
			return err
		}
	}
	return nil
}

// takeFile takes all of a file or, if it returns a cause, none. The letter says which file it is. That is posted, unless it is being tried again.
func (in *intake) takeFile(ctx context.Context, l Letter, schema *change.Table, again bool) (cause string, err error) {
	l.Loose = true
	u := in.newUnit(l)
	err = in.readEvents(ctx, &l, schema, u.takeEvent)
	switch failure, failed := errors.AsType[rowFailure](err); {
	case errors.Is(err, errOwnFile):
		return "", nil
	case err == nil:
		return "", u.keep()
	case errors.Is(err, fs.ErrNotExist) && l.Cut == 0 && !again:
		in.Log.Warn("a file has gone before it could be read", "file", l.File.Name)
		return "", nil
	case errors.Is(err, fs.ErrNotExist):
		cause = causeMissing
	case failed:
		cause = "too many of its rows fail, as does this one: " + failure.Error()
	case errors.Is(err, avro.ErrDamaged):
		cause = err.Error()
	default:
		return "", err
	}
	if table := cmp.Or(u.source, strays); !again {
		l.Cause = cause
		in.post(table, posting{l, record{Table: table, Cause: cause, File: l.File.Name}.encode()})
	}
	return cause, nil
}

func (in *intake) post(table change.Name, p posting) {
	if in.next.Tables[table] == nil {
		in.place(table, table)
	}
	in.inflow(table).letters, in.letters = append(in.inflow(table).letters, p), in.letters+1
}

// errOwnFile passes over a file that a listing has found, and that the cuts will name.
var errOwnFile = errors.New("capture has written it")

func (in *intake) readEvents(ctx context.Context, l *Letter, table *change.Table, take func(context.Context, *avro.Event, int64) error) (err error) {
	var schema []byte
	if table != nil {
		schema = avro.Schema(table)
	} else if schema, err = in.schemaBeside(ctx, l.File.Name); err != nil {
		return err
	}
	read := func(file io.Reader) error {
		row := int64(0)
		for e, err := range avro.Events(l.File.Name, file, l.File.Size, schema) {
			if row++; err == nil {
				err = cmp.Or(ctx.Err(), take(ctx, e, row))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if l.Cut > 0 {
		return in.download(ctx, &l.File, read)
	}
	object, err := in.Bucket.Open(ctx, l.File.Name)
	if err != nil {
		return err
	}
	defer object.Close()
	file := &download{Reader: object}
	if err = read(file); file.broken != nil {
		return fmt.Errorf("read %s: %w", l.File.Name, file.broken)
	}
	return err
}

// schemaBeside returns the schema of a file of JSON, or nil. Its extension may replace the file's, or follow it.
func (in *intake) schemaBeside(ctx context.Context, name string) ([]byte, error) {
	if !avro.IsLines(name) {
		return nil, nil
	}
	stem := strings.TrimSuffix(name, ".gz")
	for _, name := range slices.Compact([]string{stem[:strings.LastIndexByte(stem, '.')], stem, name}) {
		if schema, err := bucket.Read(ctx, in.Bucket, name+avro.SchemaExtension); !errors.Is(err, fs.ErrNotExist) {
			return schema, err
		}
	}
	return nil, nil
}

// takeLetters reads those of loose tables that the plan tries.
func (in *intake) takeLetters(ctx context.Context) error {
	if len(in.Try) == 0 {
		return nil
	}
	for _, t := range in.next.Own() {
		for _, l := range t.Letters {
			if t.Loose && slices.Contains(in.Try, l.ID) {
				cause, err := in.takeLetter(ctx, t, l)
				if in.causes[l.ID] = cause; err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (in *intake) takeLetter(ctx context.Context, t *Target, l Letter) (cause string, err error) {
	if l.Row != 0 && !l.Loose {
		return "its table is transformed now; backfill that, and discard this letter", nil
	} else if l.Cut == 0 && in.next.Cut > 0 {
		return "capture has taken over from Datastream; backfill the table or run millrace verify --repair, and discard this letter", nil
	}
	data, err := in.Queue.Read(ctx, l.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return causeNoRecord, nil
	} else if err != nil {
		return "", err
	}
	in.tried.Store(l.ID, sha256.Sum256(data))
	r, err := readRecord(data, t, l)
	if err != nil {
		return err.Error(), nil
	} else if l.Cut > 0 && l.File.Last < t.Base && t.Mode != Appended { // a backfill or a truncation has outdated it
		return "", nil
	}
	if l.Row == 0 {
		if l.File.Name = r.File; l.Cut == 0 { // it may have been mended
			l.File.Size = 2 * avro.MaxRow
			return in.takeFile(ctx, Letter{File: l.File}, nil, true)
		}
		return in.takeFile(ctx, Letter{Cut: l.Cut, File: l.File}, t.Schema, true)
	}
	f, err := r.row(l)
	if err != nil {
		return err.Error(), nil
	}
	u := in.newUnit(Letter{Cut: l.Cut, File: l.File, Loose: true})
	u.source, u.name = t.Source, l.ID
	if failure, ok := errors.AsType[rowFailure](u.take(ctx, f)); ok {
		return failure.Error(), nil
	}
	return "", cmp.Or(u.broken, u.keep())
}

// outcome is that of a loose table's letter that the plan tries.
func (in *intake) outcome(l Letter) (cause string, _ error) { return in.causes[l.ID], nil }

// regroup gives the tables that rows have gone to their place in a transaction. The groups of a stored plan stay as they are.
func (in *intake) regroup() {
	if len(in.inflows) == 0 {
		return
	}
	shares := map[change.Name]float64{}
	for name, flow := range in.inflows {
		shares[name] = in.share(in.next.Tables[name], nil) + in.traits.Share(flow.columns)
	}
	for _, name := range slices.Concat(in.Groups...) {
		if in.next.Plan != nil {
			delete(shares, name)
		} else if in.inflows[name] == nil {
			shares[name] = cmp.Or(in.shares[name], in.share(in.next.Tables[name], nil))
		}
	}
	if in.next.Plan == nil {
		in.Groups = nil
	}
	in.Groups = append(slices.Clone(in.Groups), in.groups(shares, in.links)...)
}
