package schema

import (
	"slices"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

func textual(t change.Type) bool { return t.Kind == change.Text || t.Kind == change.JSON }

func integral(t change.Type) bool { return row.Numeric(t) && !row.Floating(t) && t.Scale == 0 }

func numeric(t change.Type) bool { return row.Numeric(t) || t.Kind == change.Decimal }

// Converts reports whether every warehouse can give a value of one type another.
func Converts(from, to change.Type) bool {
	switch {
	case from == to || to.Kind == change.Text:
		return true
	case textual(from):
		return numeric(to) || to.Kind.Dated() || to.Kind == change.Bytes
	}
	return numeric(from) && numeric(to) || from.Kind.Dated() && to.Kind.Dated()
}

// ConvertsKey reports whether that gives a key the value that the source gives it, so that its row can still be found.
func ConvertsKey(from, to change.Type) bool {
	spelt := func(t change.Type) bool { return integral(t) || t.Kind == change.Date }
	exact := func(t change.Type) bool { return numeric(t) && !row.Floating(t) }
	return from == to || exact(from) && exact(to) || from.Kind.Dated() && to.Kind.Dated() ||
		from.Kind == change.Text && spelt(to) || spelt(from) && to.Kind == change.Text
}

// Project gives the values of a table's new columns, which have origins among its old ones.
func Project(from, to []Column, origins []change.Origin) []warehouse.Value {
	values := make([]warehouse.Value, len(to))
	for i, origin := range origins {
		if origin.Column != change.Added {
			values[i].From = []warehouse.Column{from[origin.Column].InReplica()}
		} else if origin.Value != nil {
			if text, ok := row.Recast(*origin.Value, to[i].Source.Type, to[i].Type(), true); ok {
				values[i].Constant = &text
			}
		}
	}
	return values
}

// Originals says how to write each row's originals anew, as capture would now: they are part of its identity.
// It is nil if they stay as they are, and empty if none is left.
func Originals(from, to []Column, origins []change.Origin) []warehouse.Original {
	was, is := []warehouse.Original{}, []warehouse.Original{}
	for _, c := range from {
		if c.Source.HasOriginals() {
			was = append(was, warehouse.Original{Key: c.OriginalKey(), From: c.Source.Name})
		}
	}
	for i, origin := range origins {
		o := warehouse.Original{Key: to[i].OriginalKey(), Text: origin.Original}
		if origin.Column != change.Added {
			o.From = from[origin.Column].Source.Name
		}
		if to[i].Source.HasOriginals() && o.From+o.Text != "" {
			is = append(is, o)
		}
	}
	if slices.Equal(was, is) {
		return nil
	}
	return is
}

// Unchanged reports whether a table's columns stay as they are.
func Unchanged(from, to []Column, origins []change.Origin) bool {
	same := func(a, b Column) bool {
		return a.Name == b.Name && a.Type() == b.Type() && a.InReplica().Native == b.InReplica().Native
	}
	return slices.Equal(origins, change.Unmoved(len(from))) && slices.EqualFunc(from, to, same)
}

// Match pairs a table's new columns with the old ones of the same names, where no statement says how they are related.
// It reports whether the key is the same, so that an old row can be told from a new one.
func Match(from, to *Layout) (origins []change.Origin, sameKey bool) {
	for _, c := range to.Columns {
		at := slices.IndexFunc(from.Columns, func(old Column) bool { return Fold(old.Name) == Fold(c.Name) })
		hashed := c.Source.SourceType == change.HashType // its old values must not stay in the clear
		if at < 0 || !Converts(from.Columns[at].Type(), c.Type()) || hashed != (from.Columns[at].Source.SourceType == change.HashType) {
			at = change.Added
		}
		origins = append(origins, change.Origin{Column: at})
	}
	sameKey = len(to.Key) > 0 && len(from.Key) == len(to.Key)
	for _, i := range to.Key {
		was := origins[i].Column
		sameKey = sameKey && slices.Contains(from.Key, was) && ConvertsKey(from.Columns[was].Type(), to.Columns[i].Type())
	}
	return origins, sameKey
}
