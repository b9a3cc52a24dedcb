package merger

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"millrace/avro"
	"millrace/change"
)

// play is InnoDB's handling of foreign keys, on the few rows that it meets. It does no I/O.
type play struct {
	tables []*player
	causes []*cause
	// until is the last sequence of a cause.
	until int64
	size  int
}

// player is a table whose rows can be changed.
type player struct {
	*work
	columns []change.Column

	// keys are, for each reference, the folded values that a cause has asked for, and
	// identities the rows that had one or were moved. Reading these gives history.
	keys       []map[string][]string
	identities map[string]avro.Values
	grew       bool
	history    []*version
	size       int

	// What a run makes of it.
	live    map[string][]*version          // by identity
	index   []map[string]map[*version]bool // for each reference, by key
	derived []derivation
	// unsure is why it must be resynced, and doubt the same for this run alone.
	unsure, doubt string
}

// version is a row from one change to the next.
type version struct {
	values   avro.Values
	identity string
	sequence int64
	deleted  bool
}

// cause is a logged delete or update of a row that others may refer to.
type cause struct {
	table    change.Name
	columns  []change.Column
	values   avro.Values
	op       string
	sequence int64

	sourceTime, readTime, position int64
	method, file                   string
}

// derivation is a change that the source made and did not log. It has the sequence of its cause.
type derivation struct {
	values avro.Values
	op     change.Op
	cause  *cause
}

// unplain is the key of the rows whose values only the source could compare.
const unplain = "?"

func newPlay(family []*work) *play {
	p := &play{until: math.MaxInt64}
	for _, w := range family {
		t := &player{work: w, columns: w.SourceColumns(), identities: map[string]avro.Values{}}

		for range w.References {
			t.keys = append(t.keys, map[string][]string{})
		}
		p.tables = append(p.tables, t)
	}
	return p
}

func (p *play) table(name change.Name) *player {
	if i := slices.IndexFunc(p.tables, func(t *player) bool { return t.Source == name }); i >= 0 {
		return p.tables[i]
	}
	return nil
}

func (p *play) parents() (names []change.Name) {
	for _, t := range p.tables {
		for _, r := range t.References {
			names = append(names, r.Parent)
		}
	}
	slices.SortFunc(names, change.Name.Compare)
	return slices.Compact(names)
}

// keep copies some values of a row into memory of their own, and makes the others NULL.
func (p *play) keep(values avro.Values, wanted func(int) bool) (kept avro.Values, size int, err error) {
	kept, size = make(avro.Values, len(values)), rowOverhead+48*len(values)
	null := avro.Null()
	for i, v := range values {
		if kept[i] = null; wanted(i) {
			kept[i], size = avro.Value{Data: slices.Clone(v.Data), Original: v.Original}, size+len(v.Data)
		}
	}
	if p.size += size; p.size > maxCascade {
		err = errTooMany
	}
	return kept, size, err
}

func (p *play) addCauses(table change.Name, rows *avro.Batch, columns []change.Column) error {
	referred := make([]bool, len(columns))
	for _, t := range p.tables {
		for _, r := range t.References {
			for _, c := range r.Columns {
				if i := place(columns, c.Parent); i >= 0 && r.Parent == table {
					referred[i] = true
				}
			}
		}
	}
	var row avro.Row
	for i := range rows.Rows {
		rows.Row(i, columns, &row)
		values, _, err := p.keep(row.Values(columns, nil), func(i int) bool { return referred[i] })
		if err != nil {
			return err
		}
		p.causes = append(p.causes, &cause{
			table: table, columns: columns, values: values, op: string(rows.ChangeType.Bytes(i)), sequence: rows.Sequence.Ints[i],
			sourceTime: rows.SourceTime.Ints[i], readTime: rows.ReadTime.Ints[i], position: rows.LogPosition.Ints[i],
			method: string(rows.ReadMethod.Bytes(i)), file: string(rows.LogFile.Bytes(i)),
		})
	}
	return nil
}

func place(columns []change.Column, name string) int {
	return slices.IndexFunc(columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

func (p *play) forget(t *player) { p.size, t.size, t.history, t.grew = p.size-t.size, 0, nil, false }

// addRows keeps those that the play has shown a need for.
func (p *play) addRows(t *player, rows *avro.Batch) error {
	var row avro.Row
	var values avro.Values
	for i := range rows.Rows {
		rows.Row(i, t.columns, &row)
		values = row.Values(t.columns, values)
		identity := t.identify(values)
		needed := t.identities[identity] != nil
		for r := 0; r < len(t.keys) && !needed; r++ {
			if len(t.keys[r]) > 0 {
				key := t.keyOf(r, values)
				needed = key == unplain || t.keys[r][key] != nil
			}
		}
		if !needed {
			continue
		}
		kept, size, err := p.keep(values, func(int) bool { return true })
		if t.size += size; err != nil {
			return err
		}
		t.history = append(t.history, &version{kept, identity, rows.Sequence.Ints[i], rows.Deleted.Ints[i] != 0})
	}
	return nil
}

func (t *player) identify(values avro.Values) string {
	values.Unsign(t.columns)
	return string(values.Pack(nil, t.Identity()))
}

// need has the next reading bring every change to a row. Without a key, those that matter have its values.
func (t *player) need(v *version) {
	if len(t.Key) == 0 || t.identities[v.identity] != nil {
		return
	}
	for _, i := range t.Key {
		t.identities[v.identity] = append(t.identities[v.identity], v.values[i])
	}
	t.grew = true
}

// keyOf is what a row refers to through one reference. It is empty if that is nothing.
func (t *player) keyOf(reference int, values avro.Values) string {
	key, _ := keyAt(t.References[reference].Columns, func(c change.Referring) (avro.Value, change.Type) {
		return values[c.Column], t.columns[c.Column].Type
	})
	return key
}

func keyAt(columns []change.Referring, at func(change.Referring) (avro.Value, change.Type)) (key string, parts []string) {
	plain := true
	for _, c := range columns {
		v, of := at(c)
		if v.IsNull() && len(v.Original) == 0 {
			return "", nil
		} else if v.IsNull() {
			plain = false
			continue
		}
		text, ok := folded(v, of, c.Match)
		key, parts, plain = key+strconv.Itoa(len(text))+":"+text, append(parts, text), plain && ok
	}
	if !plain {
		return unplain, nil
	}
	return key, parts
}

// run plays the changes in order, and reports whether it has met a need for more rows.
func (p *play) run() bool {
	slices.SortStableFunc(p.causes, func(a, b *cause) int { return cmp.Compare(a.sequence, b.sequence) })
	rest := make([][]*version, len(p.tables))
	for i, t := range p.tables {
		t.live, t.index, t.derived, t.doubt = map[string][]*version{}, nil, nil, ""
		for range t.References {
			t.index = append(t.index, map[string]map[*version]bool{})
		}
		// Of the changes that share a sequence, deletes came first.
		slices.SortStableFunc(t.history, func(a, b *version) int {
			return cmp.Or(cmp.Compare(a.sequence, b.sequence), strings.Compare(strconv.FormatBool(b.deleted), strconv.FormatBool(a.deleted)))
		})
		rest[i] = t.history
	}
	for at, c := range p.causes {
		if c.op == change.UpdateDelete.String() || c.sequence > p.until {
			continue
		}
		for i, t := range p.tables {
			for ; len(rest[i]) > 0 && rest[i][0].sequence <= c.sequence; rest[i] = rest[i][1:] {
				t.apply(rest[i][0])
			}
		}
		if c.op == change.Delete.String() {
			p.carry(c, c.table, c.columns, c.values, nil)
		} else if at > 0 {
			p.carry(c, c.table, c.columns, p.causes[at-1].values, c.values)
		}
	}
	for _, t := range p.tables {
		t.net()
	}
	return slices.ContainsFunc(p.tables, func(t *player) bool { return t.grew })
}

func (t *player) apply(v *version) {
	if copies := t.live[v.identity]; len(copies) > 0 && (v.deleted || len(t.Key) > 0) {
		t.remove(copies[0])
	}
	if v.deleted {
		return
	}
	t.live[v.identity] = append(t.live[v.identity], v)
	for r, index := range t.index {
		key := t.keyOf(r, v.values)
		if index[key] == nil {
			index[key] = map[*version]bool{}
		}
		index[key][v] = true
	}
}

func (t *player) remove(v *version) {
	t.live[v.identity] = slices.DeleteFunc(t.live[v.identity], func(o *version) bool { return o == v })
	for r, index := range t.index {
		delete(index[t.keyOf(r, v.values)], v)
	}
}

// carry takes a change of a row to those that refer to it. A deleted row has nothing after.
func (p *play) carry(c *cause, table change.Name, columns []change.Column, before, after avro.Values) {
	for _, t := range p.tables {
		for i := range t.References {
			if r := &t.References[i]; r.Parent == table && r.On(after != nil) != "" {
				p.act(c, t, i, columns, before, after)
			}
		}
	}
}

func (p *play) act(c *cause, t *player, reference int, columns []change.Column, before, after avro.Values) {
	r := &t.References[reference]
	var places []int
	for _, column := range r.Columns {
		i := place(columns, column.Parent)
		if places = append(places, i); i < 0 || columns[i].Type != t.columns[column.Column].Type {
			t.doubt = "a foreign key carried a change to it from a column of another type"
			return
		}
	}
	if after != nil && slices.Equal(before.Pack(nil, places), after.Pack(nil, places)) {
		return
	}
	key, parts := keyAt(r.Columns, func(column change.Referring) (avro.Value, change.Type) {
		return before[place(columns, column.Parent)], t.columns[column.Column].Type
	})
	if key == "" {
		return
	}
	if key == unplain || len(t.index[reference][unplain]) > 0 {
		for v := range t.index[reference][unplain] {
			t.need(v)
		}
		t.doubt = "a foreign key carried a change to it by values that only the source can compare"
	}
	if key == unplain {
		return
	} else if t.keys[reference][key] == nil {
		t.keys[reference][key], t.grew = parts, true
	}
	hit := t.index[reference][key]
	for _, v := range slices.SortedFunc(maps.Keys(hit), func(a, b *version) int { return strings.Compare(a.identity, b.identity) }) {
		if !hit[v] { // the cascade has come to it another way meanwhile
			continue
		}
		t.need(v)
		if t.remove(v); after == nil && r.OnDelete == change.Cascade {
			t.derived = append(t.derived, derivation{v.values, change.Delete, c})
			p.carry(c, t.Source, t.columns, v.values, nil)
			continue
		}
		next := &version{values: slices.Clone(v.values), sequence: c.sequence}
		for i, column := range r.Columns {
			if next.values[column.Column] = avro.Null(); r.On(after != nil) == change.Cascade {
				next.values[column.Column] = after[places[i]]
			}
		}
		if next.identity = t.identify(next.values); next.identity != v.identity || len(t.Key) == 0 {
			t.derived = append(t.derived, derivation{v.values, change.UpdateDelete, c})
		}
		if slices.ContainsFunc(t.columns, func(c change.Column) bool { return c.Virtual }) {
			t.doubt = "a foreign key changed a column that its virtual columns may rest on"
		}
		t.derived = append(t.derived, derivation{next.values, change.UpdateInsert, c})
		t.need(next)
		t.apply(next)
		p.carry(c, t.Source, t.columns, v.values, next.values)
	}
}

// net leaves, of the changes that one cause made to one key, the last. Nothing would order them.
func (t *player) net() {
	if len(t.Key) == 0 {
		return
	}
	type mark struct {
		cause    *cause
		identity string
	}
	seen := map[mark]bool{}
	slices.Reverse(t.derived)
	t.derived = slices.DeleteFunc(t.derived, func(d derivation) bool {
		m := mark{d.cause, t.identify(d.values)}
		defer func() { seen[m] = true }()
		return seen[m]
	})
	slices.Reverse(t.derived)
}

// spreadDoubt marks the tables that refer to one whose changes are not sure.
func (p *play) spreadDoubt() {
	for range p.tables {
		for _, t := range p.tables {
			t.unsure = cmp.Or(t.unsure, t.doubt)
			for _, r := range t.References {
				if parent := p.table(r.Parent); parent != nil {
					t.unsure = cmp.Or(t.unsure, parent.unsure)
				}
			}
		}
	}
}

// addTo appends it to a batch. The seed tells it from the other changes of its cause.
func (d *derivation) addTo(b *avro.Batch, columns []change.Column, seed string) {
	var row avro.Row
	row.Set(d.values, columns)
	b.AddRow(&row, columns)
	c, id := d.cause, sha256.Sum256(fmt.Append(nil, d.cause.sequence, " ", seed))
	sourceType, _, _ := strings.Cut(c.method, "-")
	b.UUID.AddBytes(fmt.Appendf(nil, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16]))
	b.ReadTime.AddInt(c.readTime)
	b.SourceTime.AddInt(c.sourceTime)
	b.ReadMethod.AddBytes([]byte(c.method))
	b.SourceType.AddBytes([]byte(sourceType))
	b.LogFile.AddBytes([]byte(c.file))
	b.LogPosition.AddInt(c.position)
	b.ChangeType.AddBytes([]byte(d.op.String()))
	b.Sequence.AddInt(c.sequence)
	if d.op.Deletes() {
		b.Deleted.AddInt(1)
	} else {
		b.Deleted.AddInt(0)
	}
}
