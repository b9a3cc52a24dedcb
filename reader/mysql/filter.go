package mysql

import (
	"errors"
	"strings"
	"unicode/utf8"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
	"millrace/reader/filter"
)

var errUnjudged = errors.New("a client logged too little of a row to apply the row_filter")

// Comparisons implements reader.Comparer.
func (s *Source) Comparisons(t *change.Table) ([]filter.Comparison, error) {
	def, err := definitionOf(t)
	if err != nil {
		return nil, err
	}
	comparisons := make([]filter.Comparison, len(t.Columns))
	for i, c := range def.Columns {
		kind := t.Columns[i].Kind
		comparisons[i] = filter.Comparison{
			Unlogged: t.Columns[i].Virtual, Year: c.Type == proto.MYSQL_TYPE_YEAR, ZeroIsNull: !c.Nullable && (kind == change.Date || kind == change.DateTime),
		}
		switch {
		case c.Plugin == "uuid":
			comparisons[i].Rule = filter.UUID
		case c.Plugin == "" && c.Collation != "" && kind == change.Text:
			comparisons[i].Rule, comparisons[i].Collation = filter.Collated, c.Collation
		}
	}
	return comparisons, nil
}

// passes applies the table's filter to an image.
func (w *writing) passes(row *image) (bool, error) {
	f := w.table.Filter()
	if f == nil {
		return true, nil
	} else if !row.has(f.Columns) {
		return false, errUnjudged
	}
	for slot, i := range f.Columns {
		switch v := row.values[i]; {
		case v == nil:
			f.SetNull(slot)
		case w.plain[i] == plainSigned:
			f.SetWhole(slot, signed(littleEndian(v), len(v)))
		case w.plain[i] == plainUnsigned:
			f.SetWhole(slot, int64(littleEndian(v)))
		case w.plain[i] == plainText && utf8.Valid(v):
			f.SetText(slot, v)
		default:
			out, err := w.transcodeSome(row, f.Columns[slot:slot+1])
			if err != nil {
				return false, err
			}
			f.Set(slot, out)
		}
	}
	return f.Holds(), nil
}

// plainness says whether a filter can take a column's values as the log has them, which is quicker than to transcode them.
type plainness uint8

const (
	notPlain plainness = iota
	plainSigned
	plainUnsigned
	plainText
)

func plainnessOf(kind change.Kind, c *column) plainness {
	switch c.Type {
	case proto.MYSQL_TYPE_TINY, proto.MYSQL_TYPE_SHORT, proto.MYSQL_TYPE_INT24, proto.MYSQL_TYPE_LONG, proto.MYSQL_TYPE_LONGLONG:
		if kind != change.Uint64 && c.Unsigned {
			return plainUnsigned
		} else if kind != change.Uint64 {
			return plainSigned
		}
	case proto.MYSQL_TYPE_STRING, proto.MYSQL_TYPE_VARCHAR, proto.MYSQL_TYPE_BLOB:
		if kind == change.Text && c.Plugin == "" && strings.HasPrefix(c.Charset, "utf8") {
			return plainText
		}
	}
	return notPlain
}

// filteredUpdate reports whether it has dealt with an update, which it has unless the row passes both before and after.
func (w *writing) filteredUpdate(before, after *image) (done bool, _ error) {
	passed, err := w.passes(before)
	if err != nil || w.table.Filter() == nil || !after.differs(before, w.table.Filter().Columns) {
		return !passed, err
	}
	passes, err := w.passes(after)
	switch {
	case err != nil || passed == passes:
		return !passes, err
	case passes:
		return true, w.insert(&w.outputs[0][1], change.Insert, after)
	}
	if _, err := w.transcode(before); err != nil {
		return true, err
	}
	w.uncheckedDelete(w.schema.Name)
	return true, w.outputs[0][0].Leave(w.at, &w.decoder.out.Row)
}
