package warehousetest

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"millrace/avro"
	"millrace/change"
	"millrace/merger/state"
)

// teller makes up a history. It has few keys and values, so that rows meet within a batch and across batches.
type teller struct {
	*stream
	random *rand.Rand
	tables []*table
	names  int
}

func column(name string) change.Column {
	return change.Column{Name: name, Type: change.Type{Kind: change.Int32}}
}

func newTable(name string, key []int) *table {
	columns := []change.Column{column("k"), column("v")}
	return &table{schema: &change.Table{Name: change.Name{Schema: "s", Table: name}, Columns: columns, Key: key}, deleted: map[string]record{}}
}

func tell(s *stream, random *rand.Rand, steps int) {
	h := &teller{stream: s, random: random}
	keys := [][]int{{0}, nil}
	if s.transformed { // with no key it would hold every change
		keys = keys[:1]
	} else if s.combined {
		keys = [][]int{{0}, nil, {0}, {0}, nil}
	}
	for _, key := range keys {
		t := newTable(h.name([]string{"u", "t"}[len(key)]), key)
		t.live, t.first = []record{h.values(t, "1"), h.values(t, "2")}, true
		h.tables = append(h.tables, t)
		h.event(t, change.SchemaChanged)
		h.backfill(t)
	}
	happenings := []func(*table){h.changes, h.changes, h.truncate, h.backfill, h.resync, h.alter, h.recreate}
	if !s.transformed && s.mode != state.AppendOnly && s.mode != state.StagingOnly { // in those a renamed table goes on as a new one, or is backfilled
		happenings = append(happenings, h.resync, h.rename, h.swapIn, h.dropPartition, h.patch)
	}
	for range steps {
		t := h.tables[random.IntN(3*len(keys))/5]
		happenings[random.IntN(len(happenings))](t)
		h.changes(t)
	}
	h.cut(true, h.tables...)
}

func (h *teller) name(prefix string) string {
	h.names++
	return prefix + strconv.Itoa(h.names)
}

func (h *teller) maybeCut() {
	if h.random.IntN(3) == 0 {
		h.cut(false, h.tables...)
	}
}

func (h *teller) event(t *table, kind change.EventKind) int64 {
	e := change.Event{Kind: kind, Table: t.schema.Name, Sequence: h.clock.Next(), At: timeOf(h.clock.Sequence)}
	if kind == change.SchemaChanged {
		e.Schema, t.waiting = t.schema, true
	}
	if kind == change.Truncated {
		h.mark(t, &e)
	}
	h.note("%d %s %s %v", e.Sequence, kind, e.Table, t.schema.Columns)
	h.must(h.writer.Event(e))
	h.eventful[e.Table] = true
	h.remember(t)
	return e.Sequence
}

func (h *teller) values(t *table, k string) record {
	r := record{"k": k}
	for _, c := range t.schema.Columns[1:] {
		if n := h.random.IntN(4); n > 0 {
			r[c.Name] = strconv.Itoa(n)
		}
	}
	return r
}

func (h *teller) header(op change.Op) avro.Header {
	sequence := h.clock.Next()
	return avro.Header{Op: op, Sequence: sequence, Stamp: change.Stamp{Second: timeOf(sequence).Unix()}}
}

func (h *teller) log(t *table, op change.Op, r record) {
	header := h.header(op)
	h.note("%d %s %s %v", header.Sequence, op, t.schema.Name, r)
	h.must(avro.NewEnvelope(t.schema, "", false).Write(h.writer.Output(t.schema, change.File{}), &header, t.encode(r)))
	t.changes = append(t.changes, staged{r, op.Deletes()})
	h.remember(t)
}

func (h *teller) put(t *table, k string) {
	r := h.values(t, k)
	at := slices.IndexFunc(t.live, func(r record) bool { return r["k"] == k })
	if h.filtered && r["v"] == "3" { // which the filter hides, so a row that was there leaves
		if at >= 0 && t.keyed() {
			t.remove(at)
			h.log(t, change.Delete, record{"k": k})
		}
		return
	} else if at >= 0 && t.keyed() {
		t.live[at] = r
		h.log(t, change.UpdateInsert, r)
		return
	}
	t.live = append(t.live, r)
	delete(t.deleted, k)
	h.log(t, change.Insert, r)
}

// changes has half the deletes give only their keys, as PostgreSQL's do.
func (h *teller) changes(t *table) {
	for range h.random.IntN(5) {
		if len(t.live) > 0 && h.carries(t) && h.random.IntN(3) == 0 {
			h.partial(t, h.random.IntN(len(t.live)))
			continue
		} else if len(t.live) == 0 || h.random.IntN(3) > 0 {
			h.put(t, strconv.Itoa(h.random.IntN(8)))
			continue
		}
		at := h.random.IntN(len(t.live))
		logged := t.live[at]
		// The values of a row from before the stream may be in no file, and then nobody can keep them.
		inFiles := !t.first || slices.ContainsFunc(t.changes, func(c staged) bool { return c.values["k"] == logged["k"] })
		if t.keyed() && h.random.IntN(2) == 0 && inFiles {
			logged = record{"k": logged["k"]}
		}
		t.remove(at)
		h.log(t, change.Delete, logged)
	}
	h.maybeCut()
}

func (h *teller) truncate(t *table) {
	t.truncate()
	h.event(t, change.Truncated)
}

// backfill reads a table with a key at some later time, and one without at its beginning.
func (h *teller) backfill(t *table) {
	h.changes(t)
	t.waiting = true
	sequence := h.event(t, change.BackfillBegun)
	read := slices.Clone(t.live)
	if h.changes(t); t.keyed() {
		read = slices.Clone(t.live)
	}
	if h.changes(t); h.random.IntN(3) == 0 && (h.mode == state.Merged && !h.transformed || h.mode == state.History || h.mode == state.SoftDelete && !t.first) {
		h.dropPartition(t)
	}
	h.backfilled(t, sequence, read)
}

// backfilled ends a backfill that has read some rows.
func (h *teller) backfilled(t *table, sequence int64, read []record) {
	chunk := h.writer.Chunk(t.schema)
	envelope := avro.NewEnvelope(t.schema, "", true)
	for _, r := range read {
		h.note("%d backfilled %v", sequence, r)
		h.must(envelope.Write(chunk, &avro.Header{Sequence: sequence}, t.encode(r)))
		t.changes = append(t.changes, staged{values: r})
	}
	h.must(chunk.Close())
	chunk.Keep()
	h.changes(t)
	h.event(t, change.BackfillDone)
	t.waiting, t.first, t.unknown = false, false, false
	h.remember(t)
}

// resync changes a type, that of the key too, or the columns, in a way that takes a backfill.
func (h *teller) resync(t *table) {
	t.withSchema(func(s *change.Table) {
		switch at := h.random.IntN(len(s.Columns) + 1); {
		case at == len(s.Columns):
			s.Columns = append(s.Columns, column(h.name("c")))
		case at > 1:
			t.drop(s.Columns[at].Name)
			s.Columns = slices.Delete(s.Columns, at, at+1)
		case at == 0 && h.combined: // the other shards' partitions could then not be told
		case s.Columns[at].Kind == change.Text:
			s.Columns[at].Kind = change.Int32
		default:
			s.Columns[at].Kind = change.Text
		}
	})
	t.unknown = !t.keyed()
	h.event(t, change.SchemaChanged)
	h.backfill(t)
}

// altered must be the first thing that its cut has of either table.
func (h *teller) altered(t *table, from change.Name, origins []change.Origin) {
	e := change.Event{Kind: change.Altered, Table: t.schema.Name, From: from, Sequence: h.clock.Next(), Schema: t.schema, Origins: origins}
	h.note("%d altered %s from %s %v", e.Sequence, e.Table, from, t.schema.Columns)
	h.must(h.writer.Event(e))
	h.eventful[e.Table] = true
}

// alter adds, renames, drops or widens a column in place.
func (h *teller) alter(t *table) {
	h.cut(false, h.tables...)
	origins := change.Unmoved(len(t.schema.Columns))
	t.withSchema(func(s *change.Table) {
		at, name := h.random.IntN(len(s.Columns)), h.name("c")
		switch old := s.Columns[at].Name; {
		case at < 2 && s.Columns[at].Kind == change.Int32 && h.random.IntN(2) == 0:
			s.Columns[at].Kind = change.Int64
		case at < 2:
			s.Columns, origins = append(s.Columns, column(name)), append(origins, change.Origin{Column: change.Added, Value: new("7")})
			t.each(func(r record) { r[name] = "7" })
		case h.random.IntN(2) == 0:
			s.Columns, origins = slices.Delete(s.Columns, at, at+1), slices.Delete(origins, at, at+1)
			t.drop(old)
		default:
			s.Columns[at].Name = name
			t.each(func(r record) {
				if value, ok := r[old]; ok {
					r[name] = value
				}
				delete(r, old)
			})
		}
	})
	h.altered(t, t.schema.Name, origins)
	h.put(t, "0") // a transformed table gets a new column with its next row
}

// recreate drops the table, and makes one of its name.
func (h *teller) recreate(t *table) {
	t.live, t.deleted = nil, map[string]record{}
	h.event(t, change.Dropped)
	t.withSchema(func(*change.Table) {})
	h.event(t, change.SchemaChanged)
	h.event(t, change.Started)
	t.waiting = false
}

func (h *teller) rename(t *table) {
	if h.combined { // which takes a backfill
		return
	}
	h.cut(false, h.tables...)
	old := *t
	t.withSchema(func(s *change.Table) { s.Name.Table = h.name("t") })
	h.altered(t, old.schema.Name, change.Unmoved(len(t.schema.Columns)))
	old.unknown = true
	h.event(&old, change.Dropped)
}

// swapIn is an online schema change: a copy with one more column gets the live rows, and then takes the table's place.
func (h *teller) swapIn(t *table) {
	if h.combined || h.mode == state.History { // which takes a backfill
		return
	}
	name := t.schema.Name
	ghost := &table{schema: t.schema}
	ghost.withSchema(func(s *change.Table) {
		s.Name.Table, s.Columns = "_"+name.Table+"_gho", append(s.Columns, column(h.name("c")))
	})
	h.event(ghost, change.SchemaChanged)
	h.event(ghost, change.Started)
	for _, r := range t.live {
		h.log(ghost, change.Insert, maps.Clone(r))
	}
	h.cut(false, h.tables...)
	t.withSchema(func(s *change.Table) { s.Columns = ghost.schema.Columns })
	h.altered(t, ghost.schema.Name, change.Unmoved(len(t.schema.Columns)))
	h.event(ghost, change.Dropped)
}
