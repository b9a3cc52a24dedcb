package mysql

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
)

// maxWidened is the most digits of a decimal that every warehouse holds as a number.
const maxWidened = 37

// field is a column, as the replica and the log see it.
type field struct {
	public change.Column
	stored column
}

// keeps reports whether every value of a column stays the same when it is given
// a new definition. If so, its originals may gain some text at their end.
func keeps(was, is field) (gain string, ok bool) {
	a, b := &was.stored, &is.stored
	if a.Generated != b.Generated || was.public.Virtual != is.public.Virtual || b.Auto && !a.Auto || a.Plugin != b.Plugin || b.Unsigned && !a.Unsigned {
		return "", false
	}
	switch kind, to := was.public.Kind, is.public.Kind; {
	case a.integer() && b.integer():
		return "", b.extent().fixed > a.extent().fixed || b.Type == a.Type && b.Unsigned == a.Unsigned
	case a.Type == proto.MYSQL_TYPE_BIT && b.Type == a.Type:
		return "", b.Meta >= a.Meta
	case kind == change.Float || kind == change.Double:
		return "", was.public.SourceType == is.public.SourceType || (to == kind || to == change.Double) && !a.rounds(was.public) && !b.rounds(is.public)
	case kind != to:
		return "", false
	case kind == change.Decimal:
		x, y := was.public.Type, is.public.Type
		return "", x == y || y.Scale >= x.Scale && y.Precision-y.Scale >= x.Precision-x.Scale && y.Precision <= maxWidened
	case kind == change.DateTime || kind == change.Timestamp:
		if gain = strings.Repeat("0", max(0, b.Meta-a.Meta)); a.Meta == 0 && gain != "" {
			gain = "." + gain
		}
		return gain, b.Meta >= a.Meta
	case kind == change.Duration:
		return "", b.Meta >= a.Meta
	case a.Charset != b.Charset && (a.Charset != "utf8mb3" || b.Charset != "utf8mb4"):
		return "", false
	case a.Labels != nil || b.Labels != nil:
		return "", a.Type == b.Type && len(b.Labels) >= len(a.Labels) && (len(a.Labels) == len(b.Labels) || !b.hasEmptyLabel()) && maps.EqualFunc(a.Bytes, b.Bytes, bytes.Equal) &&
			slices.EqualFunc(a.Labels, b.Labels[:len(a.Labels)], func(x, y *string) bool { return x != nil && *x == *y })
	case a.Type == proto.MYSQL_TYPE_GEOMETRY || a.Type == proto.MYSQL_TYPE_VECTOR || a.Plugin != "" || kind != change.Text && kind != change.Bytes:
		return "", a.Type == b.Type
	case b.Type == proto.MYSQL_TYPE_STRING: // a CHAR drops spaces, and a BINARY adds zeros
		return "", a.Type == b.Type && (b.Meta == a.Meta || kind == change.Text && b.holdsAll(a))
	}
	return "", b.Type != proto.MYSQL_TYPE_GEOMETRY && b.Type != proto.MYSQL_TYPE_VECTOR && b.holdsAll(a)
}

func (c *column) integer() bool {
	switch c.Type {
	case proto.MYSQL_TYPE_TINY, proto.MYSQL_TYPE_SHORT, proto.MYSQL_TYPE_INT24, proto.MYSQL_TYPE_LONG, proto.MYSQL_TYPE_LONGLONG:
		return true
	}
	return false
}

func (c *column) hasEmptyLabel() bool {
	return slices.ContainsFunc(c.Labels, func(l *string) bool { return l != nil && *l == "" })
}

// holdsAll reports whether a column of text or bytes is long enough for any value of another.
func (c *column) holdsAll(o *column) bool {
	switch {
	case c.Type == proto.MYSQL_TYPE_BLOB && o.Type == c.Type:
		return c.Meta >= o.Meta
	case c.Type == proto.MYSQL_TYPE_BLOB:
		return 1<<(8*c.Meta) > o.Meta
	case o.Type == proto.MYSQL_TYPE_BLOB:
		return false
	case c.Charset != o.Charset: // three bytes for a character have become four
		return c.Meta/4 >= o.Meta/3
	}
	return c.Meta >= o.Meta
}
