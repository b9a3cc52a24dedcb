package cascade

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"millrace/avro"
	"millrace/change"
)

// run applies the changes in order, and reports whether it has met a need for more rows.
func (s *simulator) run() (again bool, err error) {
	s.spent = 0
	slices.SortStableFunc(s.causes, func(a, b *parentChange) int { return cmp.Compare(a.sequence, b.sequence) })
	rest := make([][]*version, len(s.tables))
	for i, t := range s.tables {
		t.live, t.index, t.derived, t.doubt = map[string][]*version{}, nil, nil, ""
		t.moved = map[int64]avro.Values{}
		for range t.References {
			t.index = append(t.index, map[string]map[*version]bool{})
		}
		// Of the changes that share a sequence, deletes came first.
		rest[i] = slices.SortedStableFunc(slices.Values(t.history), func(a, b *version) int {
			return cmp.Or(cmp.Compare(a.sequence, b.sequence), strings.Compare(strconv.FormatBool(b.deleted), strconv.FormatBool(a.deleted)))
		})

	}
	for at, c := range s.causes {
		if c.op == change.UpdateDelete.String() {
			continue
		}
		for i, t := range s.tables {
			for ; len(rest[i]) > 0 && rest[i][0].sequence <= c.sequence; rest[i] = rest[i][1:] {
				t.apply(rest[i][0])
			}
		}
		if c.op == change.Delete.String() {
			s.carry(c, c.table, c.columns, c.values, nil)
		} else if at > 0 {
			s.carry(c, c.table, c.columns, s.causes[at-1].values, c.values)
		}
		if s.size+s.spent > maxCascade {
			return false, errTooMany
		}
	}
	for i, t := range s.tables {
		for j := 0; j < len(rest[i]) && len(t.moves) > 0 && s.last; j++ {
			t.apply(rest[i][j])
		}
		t.net()
	}
	return slices.ContainsFunc(s.tables, func(t *table) bool { return t.grew }), nil
}

func (t *table) apply(v *version) {
	if v.missing != nil {
		if v = t.whole(v); v == nil {
			return
		}
	}
	t.vacated = nil
	if copies := t.live[v.identity]; len(copies) > 0 && (v.deleted || len(t.Key) > 0) {
		t.vacated = copies[len(copies)-1]
		t.remove(t.vacated)
	}
	if v.deleted {
		if t.moves[v.sequence+1] {
			t.need(v)
		}
		return
	}
	v.place, t.live[v.identity] = len(t.live[v.identity]), append(t.live[v.identity], v)
	for r, index := range t.index {
		key := t.keyOf(r, v.values)
		if index[key] == nil {
			index[key] = map[*version]bool{}
		}
		index[key][v] = true
	}
}

func (t *table) remove(v *version) {
	copies := t.live[v.identity]
	last := copies[len(copies)-1]
	copies[v.place], last.place, t.live[v.identity] = last, v.place, copies[:len(copies)-1]
	for r, index := range t.index {
		delete(index[t.keyOf(r, v.values)], v)
	}
}

// carry takes a change of a row to those that refer to it. A deleted row has nothing after.
func (s *simulator) carry(c *parentChange, parent change.Name, columns []change.Column, before, after avro.Values) {
	for _, t := range s.tables {
		for i := range t.References {
			if r := &t.References[i]; r.Parent == parent && r.On(after != nil) != "" {
				s.act(c, t, i, columns, before, after)
			}
		}
	}
}

func (s *simulator) act(c *parentChange, t *table, reference int, columns []change.Column, before, after avro.Values) {
	r := &t.References[reference]
	var places []int
	for _, column := range r.Columns {
		i := place(columns, column.Parent)
		if places = append(places, i); i < 0 || !alike(columns[i], t.columns[column.Column]) {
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
	const incomparable = "a foreign key carried a change to it by values that only the source can compare"
	if key == incomparableKey {
		t.doubt = incomparable
		return
	} else if t.keys[reference][key] == nil {
		t.keys[reference][key], t.grew, t.moreKeys = parts, true, true
	}
	for v := range t.index[reference][incomparableKey] {
		if s.spent++; t.mayRefer(r, v.values, parts) { // each look counts, so that time is bounded too
			t.need(v)
			t.doubt = incomparable
		}
	}
	// The cascade can come to a row another way meanwhile, and leave a new version of it.
	hit, done := t.index[reference][key], map[*version]bool{}
	for again := true; again; {
		again = false
		for _, v := range slices.SortedFunc(maps.Keys(hit), func(a, b *version) int { return strings.Compare(a.identity, b.identity) }) {
			if !hit[v] || done[v] {
				continue
			}
			next := t.changed(r, v, places, before, after)
			done[next], again = true, true
			s.replace(c, t, v, next)
		}
	}
}

// changed is a row after a reference's action, or nil if that deletes it. The places are those of the parent's columns.
func (t *table) changed(r *change.Reference, v *version, places []int, before, after avro.Values) *version {
	if after == nil && r.OnDelete == change.Cascade {
		return nil
	}
	next := &version{values: slices.Clone(v.values)}
	for i, column := range r.Columns {
		// A column that stays as it is in the parent keeps its own spelling here.
		if r.On(after != nil) == change.SetNull {
			next.values[column.Column] = avro.Null()
		} else if !bytes.Equal(before.Pack(nil, places[i:i+1]), after.Pack(nil, places[i:i+1])) {
			next.values[column.Column] = after[places[i]]
		}
	}
	if next.identity = t.identify(next.values); r.Feeds {
		t.doubt = "a foreign key changed a column that a generated one rests on"
	}
	return next
}

// replace changes or deletes a row, and carries that further.
func (s *simulator) replace(c *parentChange, t *table, v, next *version) {
	t.need(v)
	s.spent += sizeOf(v.values)
	if t.remove(v); next == nil {
		t.derived = append(t.derived, childChange{v.values, change.Delete, c})
		s.carry(c, t.Source, t.columns, v.values, nil)
		return
	}
	if next.identity != v.identity || len(t.Key) == 0 {
		t.derived = append(t.derived, childChange{v.values, change.UpdateDelete, c})
	}
	t.derived = append(t.derived, childChange{next.values, change.UpdateInsert, c})
	t.need(next)
	t.apply(next)
	s.carry(c, t.Source, t.columns, v.values, next.values)
}

// alike reports whether a value of one column is the same in another. InnoDB pads those of a fixed length.
func alike(a, b change.Column) bool {
	fixed := func(c change.Column) bool {
		return strings.HasPrefix(c.SourceType, "char(") || strings.HasPrefix(c.SourceType, "binary(")
	}
	return a.Type == b.Type && (a.SourceType == b.SourceType || !fixed(a) && !fixed(b))
}

// mayRefer is false if a row whose values are not plain surely does not refer to some that are.
func (t *table) mayRefer(r *change.Reference, row avro.Values, parts []string) bool {
	for i, c := range r.Columns {
		if v := row[c.Column]; !v.IsNull() && len(v.Original) == 0 {
			text, plain := folded(v, t.columns[c.Column].Type, c)
			if plain && text != parts[i] || !plain && c.Match == change.Caseless && !mayMatch(string(v.Bytes()), parts[i]) {
				return false
			}
		}
	}
	return true
}

// net leaves, of the changes that one cause made to one key, the last. Nothing would order them.
func (t *table) net() {
	if len(t.Key) == 0 {
		return
	}
	type mark struct {
		cause    *parentChange
		identity string
	}
	seen := map[mark]bool{}
	slices.Reverse(t.derived)
	t.derived = slices.DeleteFunc(t.derived, func(d childChange) bool {
		m := mark{d.cause, t.identify(d.values)}
		defer func() { seen[m] = true }()
		return seen[m]
	})
	slices.Reverse(t.derived)
}

// spreadDoubt marks the tables that refer to one whose changes are not sure.
func (s *simulator) spreadDoubt() {
	for range s.tables {
		for _, t := range s.tables {
			t.resync = cmp.Or(t.resync, t.doubt)
			for _, r := range t.References {
				if parent := s.table(r.Parent); parent != nil {
					t.resync = cmp.Or(t.resync, parent.resync)
				}
			}
		}
	}
}
