package iceberg

import (
	"encoding/base64"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// evaluate gives a column its values. The sources are the places of the value's columns. The result may be one of those.
func evaluate(v warehouse.Value, to warehouse.Column, columns []row.Vector, sources []int, rows int) (out row.Vector) {
	types := []change.Type{to.Type}
	for _, via := range slices.Backward(v.Via) {
		types = slices.Insert(types, 0, via.Type)
	}
	switch {
	case v.Constant != nil:
		one := constant(*v.Constant, types[0])
		for range rows {
			out.AddFrom(&one, 0)
		}
	case len(sources) == 0:
		out.Pad(rows)
	default:
		out = convert(columns[sources[0]], v.From[0].Type, types[0])
		for i, source := range sources[1:] {
			out = coalesce(out, convert(columns[source], v.From[i+1].Type, types[0]))
		}
	}
	for i := range types[1:] {
		out = convert(out, types[i], types[i+1])
	}
	return out
}

// constant is a vector of one value that row.Vector.Text has printed.
func constant(text string, t change.Type) (v row.Vector) {
	if v.AddText(text, t) != nil {
		v.Reset()
		v.AddNull()
	}
	return v
}

func coalesce(first, second row.Vector) (out row.Vector) {
	for at, null := range first.Null {
		if null {
			out.AddFrom(&second, at)
		} else {
			out.AddFrom(&first, at)
		}
	}
	return out
}

// convert gives values another type, as SQL's casts do. One that the type does not hold becomes NULL.
func convert(v row.Vector, from, to change.Type) (out row.Vector) {
	if from == to {
		return v
	}
	for at, null := range v.Null {
		if null {
			out.AddNull()
		} else if from.Kind == change.Float && to.Kind == change.Double { // its shortest text would be another number
			out.AddInt(int64(math.Float64bits(v.Float(at, from.Kind))))
		} else if text, ok := cast(row.Spell(v.Text(at, from), from, false), to); ok {
			one := constant(text, to)
			out.AddFrom(&one, 0)
		} else {
			out.AddNull()
		}
	}
	return out
}

func cast(text string, to change.Type) (string, bool) {
	switch to.Kind {
	case change.Bytes:
		return base64.StdEncoding.EncodeToString([]byte(text)), true
	case change.Date:
		text, ok := row.Coerce(text, change.Type{Kind: change.DateTime}, false)
		return text[:min(len(text), len(time.DateOnly))], ok
	case change.Int32, change.Int64, change.Uint64, change.Bits64, change.Decimal:
		if text = strings.TrimSpace(text); decimalForm.MatchString(text) {
			exact, _ := new(big.Rat).SetString(text)
			return exact.FloatString(to.Scale), true
		}
		return "", false
	}
	return row.Coerce(text, to, false)
}

var decimalForm = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

// member is the text of a member of a row's originals, if it has that.
func member(originals *row.Vector, at int, name string) (string, bool) {
	if originals.Null[at] {
		return "", false
	}
	members, _ := avro.Members(originals.Bytes(at)) // anything but an object has none
	for _, m := range members {
		if m.Name == name {
			return avro.Unquote(m.Value), true
		}
	}
	return "", false
}

// addOriginals appends the object of some members, or NULL for none.
func addOriginals(to *row.Vector, members []string) {
	if members == nil {
		to.AddNull()
	} else {
		to.AddBytes([]byte("{" + strings.Join(members, ",") + "}"))
	}
}

func rewriteOriginals(originals *row.Vector, rules []warehouse.Original) (out row.Vector) {
	for at := range originals.Null {
		var members []string
		for _, rule := range rules {
			if kept, has := member(originals, at, rule.From); has || rule.From == "" {
				members = append(members, rule.Key+kept+rule.Text+`"`)
			}
		}
		addOriginals(&out, members)
	}
	return out
}

// like matches what a pattern of SQL's LIKE does.
func like(pattern string) *regexp.Regexp {
	return regexp.MustCompile("(?s)^" + strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(pattern)) + "$")
}
