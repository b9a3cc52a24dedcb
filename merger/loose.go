package merger

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"

	"millrace/avro"
	"millrace/change"
)

// A table is loose if its rows do not come as capture's cuts give them: they are
// Datastream's, or pass through a transform, or are all kept. Its columns are all those
// that its rows have had, and each row says by its OrderColumn where it ranks. So they
// may come in any order and any number of times. TestOrderOfFilesChangesNothing holds it to that.

// Looseness is the part of a Target that only a loose table has.
type Looseness struct {
	Loose bool `json:"loose,omitempty"`
	// Round is the last that staged rows, and Cleared the last that staging has let go of.
	Round   int64 `json:"round,omitempty"`
	Cleared int64 `json:"cleared,omitempty"`
	// KeyOrder is the order of the row that its key was taken from.
	KeyOrder string `json:"key_order,omitempty"`
	// KeyGiven is true if that is a logical key.
	KeyGiven bool `json:"key_given,omitempty"`
	// Origins are the tables of capture's whose rows have come to it.
	Origins []change.Name `json:"origins,omitempty"`
	// Schema is capture's for the table, if it has one, and Begun the sequence of its latest backfill.
	Schema *change.Table `json:"schema,omitempty"`
	Begun  int64         `json:"begun,omitempty"`
}

// Reconciliation is what a round does to a replica besides merging its rows.
type Reconciliation struct {
	// New is true if there is no replica yet, or one to replace.
	New bool
	// Rekey is true if the key has changed. Of the rows that share one with no NULL in it, the last stays.
	Rekey bool
	// Retyped are columns of the key that staging has anew, as text. Its deletes need their values from the old ones.
	Retyped []Rename
	// Prunes come last.
	Prunes []Prune
}

// Prune removes the rows that one table's truncation or backfill has outdated, or marks them where deletes are kept.
// They are those whose order is less than Before, and ends with Suffix or is less than Floor.
type Prune struct{ Before, Suffix, Floor string }

// Forgettable are the columns of staging that Reconcile does not need of an earlier delete.
func (t *Target) Forgettable() []Column {
	return append(slices.DeleteFunc(slices.Clone(t.Staged), func(c Column) bool {
		return c.Name == OrderColumn || c.Name == RoundColumn || slices.ContainsFunc(t.Key, func(i int) bool { return t.Columns[i].Name == c.Name })
	}), Column{Name: UUIDColumn})
}

// inflow is what a batch has for a loose table.
type inflow struct {
	// columns are all that its new rows have, and key is that of the latest.
	columns  []change.Column
	key      []string
	keyOrder string
	keyGiven bool
	origins  []change.Name
	pieces   []piece
	prunes   []Prune
	letters  []posting
}

// piece is the rows that one file or letter has for a table.
type piece struct {
	name     string
	sections []section
	// letter is the one to post if the warehouse refuses it.
	letter Letter
}

type posting struct {
	Letter
	record []byte
}

// find returns the place of the column that takes a field, or -1.
func find(columns []Column, field change.Column) int {
	if i := slices.IndexFunc(columns, func(c Column) bool { return c.Source.Name == field.Name }); i >= 0 {
		return i
	}
	name := fold(avro.Identifier(field.Name))
	return slices.IndexFunc(columns, func(c Column) bool { return c.Held.Kind != "" && fold(c.Name) == name })
}

// reshape returns the move that fits a table for the batch, unless it needs none or is new.
func (w *work) reshape(first *change.Event) *Move {
	from := w.batch.target(w.Source)
	if from.Loose && !w.Loose && from.Schema == nil && w.Staged != nil {
		return w.inherit(first)
	} else if !w.Loose {
		w.Looseness = Looseness{}
		return nil
	}
	if !from.Loose && from.Staged != nil {
		from = w.loosen(from)
	}
	ordered := find(from.Columns, change.Column{Name: OrderColumn}) >= 0
	if w.inflow == nil || w.inflow.columns == nil && (from.Staged == nil || ordered || from.Loose && w.inflow.prunes == nil) {
		return nil
	}
	schema, origins := w.joined(from)
	m := &Move{From: *from, Target: w.Target, Origins: origins}
	if from.Staged == nil {
		origins = nil
	}
	m.Staging = w.evolve(schema, origins, w.batch.traits.Naming)
	m.To, w.rekeyed = *w.Target, from.Exists && from.Key != nil && !slices.Equal(from.Key, w.Key)
	for _, r := range m.Staging.Rename {
		if slices.ContainsFunc(w.Key, func(i int) bool { return w.Columns[i].Name == r.From && w.Columns[i].Type().Kind == change.Text }) {
			w.retyped = append(w.retyped, Rename{r.To, r.From})
		}
	}
	if a := m.Staging; !a.Create && len(a.Add)+len(a.Rename)+len(a.Widen) == 0 && !m.Rewrites() {
		return nil
	}
	return m
}

// loosen returns an exact table as a loose one is to go on from. What it has staged of a backfill will never be merged, and
// a replica that waits for one has other columns.
func (w *work) loosen(exact *Target) *Target {
	from := *exact
	if w.Schema = from.sourceSchema(); from.Backfill != nil || !from.Following {
		w.want("it came to be transformed while it was being backfilled", w.batch.sequence)
		w.Backfill, w.Withheld, w.Missed = nil, false, false
	}
	w.Exists = from.Exists && (from.Following || from.Inherited || from.Adopted)
	from.Exists = w.Exists
	return &from
}

// Strands reports whether each row whose whole key is NULL is one of its own. Such a row is from before the table had that key.
func (t *Target) Strands() bool { return t.Loose && t.Schema == nil && !t.KeyGiven && !t.Appends() }

func (t *Target) sourceSchema() *change.Table {
	if t.Loose || t.Staged == nil {
		return t.Schema
	}
	return &change.Table{Name: t.Source, Columns: t.SourceColumns(), Key: t.Key, Logical: t.Logical, References: t.References}
}

// joined is the schema that holds a loose table's old rows and its new ones.
func (w *work) joined(from *Target) (schema *change.Table, origins []change.Origin) {
	columns, origins := slices.Clone(from.Columns), change.Unmoved(len(from.Columns))
	own := []change.Column{{Name: OrderColumn, Type: change.Type{Kind: change.Text}}, {Name: RoundColumn, Type: change.Type{Kind: change.Int64}}}
	for _, c := range slices.Concat(w.inflow.columns, own) {
		if at := find(columns, c); at < 0 {
			columns, origins = append(columns, Column{Source: c}), append(origins, change.Origin{Column: change.Added})
		} else if old := &columns[at]; old.Held.Kind == "" {
			if old.Source.SourceType == avro.Unknown && c.Type != old.Source.Type {
				origins[at].Column = change.Added
			}
			old.Source = avro.Join(old.Source, c)
		}
	}
	schema = &change.Table{Name: w.Source, Key: from.Key, Logical: true}
	for _, c := range columns {
		c.Source.Type = c.Type()
		schema.Columns = append(schema.Columns, c.Source)
	}
	if w.inflow.keyOrder > w.KeyOrder || len(schema.Key) == 0 {
		schema.Key, w.KeyOrder, w.KeyGiven = nil, w.inflow.keyOrder, w.inflow.keyGiven
		for _, name := range w.inflow.key {
			schema.Key = append(schema.Key, find(columns, change.Column{Name: name}))
		}
	}
	if w.Mode == Appended || len(schema.Key) == 0 {
		schema.Key = []int{find(columns, own[0])}
	}
	return schema, origins
}

// flow is a loose table's work.
func (w *work) flow() error {
	b, in := w.batch, cmp.Or(w.inflow, new(inflow))
	if w.Adopted && w.First { // a warehouse fits the tables that it adopts in their first transaction, which may bring no rows
		if err := w.tx.Alter(w.Target, Alteration{}); err != nil {
			return err
		}
	}
	for _, s := range b.steps[w.Source] {
		if s.event != nil {
			w.follow(s.cut, s.event)
		}
	}
	if err := w.tryLetters(b.intake.outcome); err != nil {
		return err
	}
	if through := w.clearable(b.Clear); through > w.Cleared {
		w.Cleared = through
		return w.tx.Expire(w.Target)
	}
	for _, p := range in.letters {
		if p.Cut > 0 && p.Row == 0 && p.lost() && !w.Superseded(p.Letter) {
			w.want(p.File.Name+" is missing or damaged", p.File.Last)
		}
		if err := w.post(p.Letter, p.record); err != nil {
			return err
		}
	}
	for _, p := range in.pieces {
		if err := w.stagePiece(p); err != nil {
			return err
		}
	}
	for _, origin := range in.origins {
		if !slices.Contains(w.Origins, origin) {
			w.Origins = append(slices.Clone(w.Origins), origin)
		}
	}
	r := Reconciliation{New: !w.Exists, Rekey: w.rekeyed, Retyped: w.retyped, Prunes: in.prunes}
	if w.Mode == Appended {
		r.Prunes = nil
	}
	if w.Following = w.Following || w.Schema == nil; in.pieces == nil && (r.New || r.Prunes == nil) {
		return nil
	}
	if w.Round, w.Merged = b.intake.round, b.Now().UTC(); w.Mode == Unmerged {
		return nil
	}
	w.Exists = true
	return w.tx.Reconcile(w.Target, r)
}

// follow takes note of an event. What it does to the rows is among the prunes.
func (w *work) follow(cut int64, e *change.Event) {
	w.notice(e)
	unmoved := e.From == w.Source && w.Schema != nil && slices.Equal(e.Origins, change.Unmoved(len(w.Schema.Columns))) && slices.Equal(w.Schema.Columns, e.Schema.Columns)
	switch w.Schema = cmp.Or(e.Schema, w.Schema); e.Kind {
	case missed:
		w.want(reasonMissed, w.batch.sequence)
		w.Following, w.Backfill = false, nil
	case change.Altered:
		if w.Following = true; !unmoved && w.Mode != Appended {
			w.want("it was altered, and its rows are transformed", e.Sequence)
		}
	case change.Started:
		if w.Following = true; w.misreadKey() && w.Mode != Appended {
			w.want("the template has stored wrong bytes for its key", e.Sequence)
		}
	case change.Truncated:
		w.Following, w.Base, w.Backfill = true, e.Sequence, nil
	case change.BackfillBegun:
		w.Backfill, w.Begun = &Mark{Cut: cut, Sequence: e.Sequence}, e.Sequence
	case change.BackfillDone:
		if w.Backfill != nil {
			w.Following, w.Base, w.Backfill = true, w.Backfill.Sequence, nil
			w.catchUp()
		}
	default:
		w.Following, w.Backfill = false, nil
	}
}

func (w *work) stagePiece(p piece) error {
	if cause, refused := w.refused[p.name]; refused {
		p.letter.Cause = cause
		return w.post(p.letter, record{Table: w.Source, Cause: cause, File: p.letter.File.Name}.encode())
	}
	in, columns := w.batch.intake, w.AllColumns()
	rows, places := in.spool.reader(p.sections), map[int]int{}
	round := find(w.Columns, change.Column{Name: RoundColumn})
	return w.stage(&change.File{Backfill: p.letter.File.Backfill}, p.name, func(b *avro.Batch) error {
		b.Reset(len(w.Columns))
		for vectors := Vectors(b); !b.Full(); b.Rows++ {
			hexBytes, values, err := rows.next()
			if errors.Is(err, io.EOF) && b.Rows > 0 {
				return nil
			} else if err != nil {
				return err
			}
			for _, v := range values {
				shape := in.spool.shapes[v.shape]
				at, known := places[v.shape]
				if !known {
					if at = find(w.Columns, shape); IsMetadata(shape.Name) {
						at = slices.IndexFunc(columns, func(c Column) bool { return c.Name == shape.Name })
					}
					places[v.shape] = at
				}
				if len(vectors[at].Null) > b.Rows { // two fields that an adopted table has one name for
					continue
				}
				if err := vectors[at].AddText(fitted(v.text, shape, columns[at], hexBytes), columns[at].Type()); err != nil {
					return &change.Problem{Cause: "a value of " + columns[at].Name + " " + err.Error(), Fix: "report this as a fault of Millrace"}
				}
			}
			_ = vectors[round].AddText(strconv.FormatInt(in.round, 10), columns[round].Type()) // it is a number
			for _, v := range vectors {
				if len(v.Null) == b.Rows && v != &b.StagedAt {
					v.AddNull()
				}
			}
		}
		return nil
	})
}

// fitted is a value in the type of its column, which is known to hold it.
func fitted(text string, from change.Column, to Column, hexBytes bool) string {
	if from.Kind == change.Float && to.Source.Kind == change.Double && to.Held.Kind == "" { // as the warehouse widens the rows that it has
		return text
	}
	text, _ = avro.Recast(text, from.Type, to.Type(), hexBytes)
	return text
}
