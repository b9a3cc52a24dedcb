package cascade

import (
	"slices"
	"strconv"
	"strings"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/state"
)

// simulator is InnoDB's handling of foreign keys, on the few rows that it meets. It does no I/O.
type simulator struct {
	tables []*table
	causes []*parentChange
	// The causes are those with these sequences, both ends included. last is true if there are none after them.
	from, until int64
	last        bool
	// readAll is true once it has all of those.
	readAll bool
	// size is the memory of the causes and the histories, and spent what a run has used besides.
	size, spent int
}

// table is one whose rows can be changed.
type table struct {
	*state.Table
	columns []change.Column

	// keys are, for each reference, the folded values that a cause has asked for, and
	// identities the rows that had one or were moved. Reading these gives history.
	keys       []map[string][]string
	identities map[string]avro.Values
	// grew is true if either has more than history was read for, and moreKeys if keys has.
	grew, moreKeys bool
	// history begins with that many rows of the warehouse's.
	history []*version
	stored  int

	// partial is true if some of its changes lack values, and moves has the sequences of those that take them from the row before.
	partial  bool
	moves    map[int64]bool
	lastMove int64
	// earlier is what the causes before these have done to it.
	earlier *Result

	// What a run makes of it.
	moved   map[int64]avro.Values          // by sequence
	vacated *version                       // the row that the latest delete has removed
	live    map[string][]*version          // by identity
	index   []map[string]map[*version]bool // for each reference, by key
	derived []childChange
	// resync is why it must be resynced, and doubt the same for this run alone.
	resync, doubt string
}

// version is a row from one change to the next.
type version struct {
	values   avro.Values
	identity string
	sequence int64
	deleted  bool
	// missing are the columns whose values it takes from the row that it updates, or moves.
	missing []int
	// place is its own among the live copies of a row.
	place int
}

// parentChange is a logged delete or update of a row that others may refer to.
type parentChange struct {
	table    change.Name
	columns  []change.Column
	values   avro.Values
	op       string
	sequence int64

	sourceTime, readTime, position int64
	method, file                   string
}

// childChange is a change that the source made and did not log. It has the sequence of its cause.
type childChange struct {
	values avro.Values
	op     change.Op
	cause  *parentChange
}

// incomparableKey is the key of the rows whose values only the source could compare.
const incomparableKey = "?"

func newSimulator(results []*Result, from, until int64) *simulator {
	s := &simulator{from: from, until: until}
	for _, r := range results {
		t := &table{
			Table: r.table, columns: r.table.SourceColumns(), identities: map[string]avro.Values{}, moves: map[int64]bool{}, earlier: r, resync: r.Resync,
		}
		for range t.References {
			t.keys = append(t.keys, map[string][]string{})
		}
		s.tables = append(s.tables, t)
	}
	return s
}

func (s *simulator) table(name change.Name) *table {
	if i := slices.IndexFunc(s.tables, func(t *table) bool { return t.Source == name }); i >= 0 {
		return s.tables[i]
	}
	return nil
}

// span gives the sequences of the first cause that it has read and of the last.
func (s *simulator) span() (first, last int64) {
	first = s.until
	for _, c := range s.causes {
		if c.op != change.UpdateDelete.String() {
			first, last = min(first, c.sequence), max(last, c.sequence)
		}
	}
	return first, last
}

func (s *simulator) parents() (names []change.Name) {
	for _, t := range s.tables {
		for _, r := range t.References {
			names = append(names, r.Parent)
		}
	}
	slices.SortFunc(names, change.Name.Compare)
	return slices.Compact(names)
}

// keep copies some values of a row into memory of their own, and makes the others NULL.
func (s *simulator) keep(values avro.Values, wanted func(int) bool) (kept avro.Values, err error) {
	kept = slices.Repeat(avro.Values{avro.Null()}, len(values))
	for i, v := range values {
		if wanted(i) {
			kept[i] = avro.Value{Data: slices.Clone(v.Data), Original: v.Original}
		}
	}
	if s.size += sizeOf(kept); s.size > maxCascade {
		err = errTooMany
	}
	return kept, err
}

func (s *simulator) addCauses(parent change.Name, rows *row.Batch, columns []change.Column) error {
	referred := make([]bool, len(columns))
	for _, t := range s.tables {
		for _, r := range t.References {
			for _, c := range r.Columns {
				if i := place(columns, c.Parent); i >= 0 && r.Parent == parent {
					referred[i] = true
				}
			}
		}
	}
	var encoded avro.Row
	for i := range rows.Rows {
		sequence := rows.Sequence.Ints[i]
		if string(rows.ChangeType.Bytes(i)) == change.UpdateDelete.String() { // which goes with its update
			sequence++
		}
		if sequence < s.from || sequence > s.until {
			continue
		}
		encoded.Load(rows, i, columns)
		values, err := s.keep(encoded.Values(columns, nil), func(i int) bool { return referred[i] })
		if err != nil {
			return err
		}
		s.causes = append(s.causes, &parentChange{
			table: parent, columns: columns, values: values, op: string(rows.ChangeType.Bytes(i)), sequence: rows.Sequence.Ints[i],
			sourceTime: rows.SourceTime.Ints[i], readTime: rows.ReadTime.Ints[i], position: rows.LogPosition.Ints[i],
			method: string(rows.ReadMethod.Bytes(i)), file: string(rows.LogFile.Bytes(i)),
		})
	}
	return nil
}

func place(columns []change.Column, name string) int {
	return slices.IndexFunc(columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

// forget drops a table's history, apart from its first rows.
func (s *simulator) forget(t *table, kept int) {
	for _, v := range t.history[kept:] {
		s.size -= sizeOf(v.values)
	}
	t.history, t.grew, t.moreKeys = t.history[:kept], false, false
}

func sizeOf(values avro.Values) int {
	size := rowOverhead
	for _, v := range values {
		size += valueOverhead + len(v.Data)
	}
	return size
}

// addRows keeps those that the simulation has shown a need for.
func (s *simulator) addRows(t *table, rows *row.Batch) error {
	var encoded avro.Row
	var values avro.Values
	for i := range rows.Rows {
		encoded.Load(rows, i, t.columns)
		values = encoded.Values(t.columns, values)
		v := &version{values: values, identity: t.identify(values), sequence: rows.Sequence.Ints[i], deleted: rows.Deleted.Ints[i] != 0}
		v.missing = t.missing(rows, i)
		if !t.needs(v) {
			continue
		}
		kept, err := s.keep(values, func(int) bool { return true })
		if err != nil {
			return err
		}
		v.values, t.history = kept, append(t.history, v)
	}
	return nil
}

// needs reports whether the simulation may meet a row.
func (t *table) needs(v *version) bool {
	if t.identities[v.identity] != nil || t.moves[v.sequence] || v.deleted && t.moves[v.sequence+1] {
		return true
	}
	for r, reference := range t.References {
		if len(t.keys[r]) == 0 {
			continue
		}
		key, lacked := t.keyOf(r, v.values), 0
		for _, c := range reference.Columns {
			if slices.Contains(v.missing, c.Column) {
				lacked++
			}
		}
		if key == incomparableKey || t.keys[r][key] != nil || 0 < lacked && lacked < len(reference.Columns) {
			return true
		}
	}
	return false
}

func (t *table) identify(values avro.Values) string {
	values.Unsign(t.columns)
	return string(values.Pack(nil, t.Identity()))
}

// need has the next reading bring every change to a row. Without a key, those that matter have its values.
func (t *table) need(v *version) {
	if len(t.Key) == 0 || t.identities[v.identity] != nil {
		return
	}
	for _, i := range t.Key {
		t.identities[v.identity] = append(t.identities[v.identity], v.values[i])
	}
	t.grew = true
}

// keyOf is what a row refers to through one reference. It is empty if that is nothing.
func (t *table) keyOf(reference int, values avro.Values) string {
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
		text, ok := folded(v, of, c)
		key, parts, plain = key+strconv.Itoa(len(text))+":"+text, append(parts, text), plain && ok
	}
	if !plain {
		return incomparableKey, nil
	}
	return key, parts
}
