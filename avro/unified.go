package avro

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"millrace/change"
	"millrace/change/row"
)

const (
	microsPerDay = 86400_000_000
	// arrayRecord begins the name of the record that holds one of PostgreSQL's arrays.
	arrayRecord = "multidimensionalArray"
	// These are PostgreSQL's infinities, as Datastream writes them.
	infinity, minusInfinity = 9223372036825200000, -9223372036832400000
)

// kinds gives Datastream's unified types their kind, by Avro's type and the logical type or the record's name.
var kinds = map[[2]string]change.Kind{
	{"boolean"}: change.Bool, {"int"}: change.Int32, {"long"}: change.Int64, {"float"}: change.Float, {"double"}: change.Double,
	{"string"}: change.Text, {"enum"}: change.Text, {"null"}: change.Text, {"bytes"}: change.Bytes, {"fixed"}: change.Bytes,
	{"string", "json"}: change.JSON, {"int", "date"}: change.Date, {"long", "time-micros"}: change.Time,
	{"long", "timestamp-micros"}: change.Timestamp, {"long", "timestamp-millis"}: change.Timestamp, {"long", "time-interval-micros"}: change.Duration,
	{"record", "datetime"}: change.DateTime, {"record", "timestampTz"}: change.Timestamp,
	{"record", "varchar"}: change.Text, {"record", "timeTz"}: change.Text, {"record", "interval"}: change.Text,
}

// unified is the type that holds a node's values. Of the sources' NUMBER, only MySQL's has a known range.
func (n *node) unified(mysql bool) change.Type {
	label := n.logical
	if n.kind == "record" {
		label = n.name
	}
	kind, ok := kinds[[2]string{n.kind, label}]
	switch {
	case n.logical == "decimal" && (n.kind == "bytes" || n.kind == "fixed"):
		return row.DecimalType(max(0, n.precision-n.scale), n.scale)
	case n.logical == "number" && n.kind == "string" && mysql:
		kind = change.Uint64
	case !ok:
		if kind, ok = kinds[[2]string{n.kind}]; !ok {
			kind = change.JSON
		}
	}
	return change.Type{Kind: kind}
}

// describe is the column of a record's field.
func (m *member) describe(mysql bool) change.Column {
	if m.column != nil {
		return *m.column
	}
	c := change.Column{Name: m.name, Type: m.sole().unified(mysql)}
	if m.sole().kind == "null" {
		c.SourceType = row.Unknown
	}
	return c
}

// field gives a record's field its type. It fails if a value is not of the type that the schema says.
func (m *member) field(d *datum, mysql bool) (f Field, ok bool) {
	f = Field{Name: m.name, Column: m.describe(mysql), Null: d.kind == "null"}
	switch {
	case f.Null:
		return f, true
	case m.sole().kind == "union":
		f.Text = d.json(false)
		return f, true
	case strings.HasPrefix(d.name, arrayRecord):
		f.Nested = d.json(true)
	}
	if m.column != nil && m.column.Form != "" {
		var v row.Vector
		c := cursor{rest: d.raw}
		if c.formed(&v, m.column); c.bad || v.Null[0] {
			return f, false
		}
		f.Text = v.Text(0, m.column.Type)
		return f, utf8.ValidString(f.Text)
	}
	if f.Text, ok = d.value(); !ok {
		f.Text, f.Null, f.Original = "", true, f.Text
		return f, true
	} else if m.column != nil && m.column.Kind == change.JSON {
		return f, true
	}
	f.Text, ok = row.Coerce(f.Text, f.Column.Type, m.column != nil)
	return f, ok
}

// value is a datum as Coerce takes it. If no warehouse holds it, it is what to call it, and false.
func (d *datum) value() (string, bool) {
	days := func(count int64) int64 { return max(-1e8, min(count, 1e8)) * microsPerDay }
	switch kind := d.unified(false).Kind; {
	case d.kind == "record" && d.name == "varchar":
		return d.part("value").text, true
	case d.kind == "record" && d.name == "timeTz":
		zone := time.FixedZone("", int(d.part("offset").number()/1000))
		return time.UnixMicro(d.part("time").number()).UTC().Format("15:04:05.999999") + time.Unix(0, 0).In(zone).Format("Z07:00"), true
	case d.kind == "record" && d.name == "interval":
		return period(d.part("months").number(), d.part("hours").number(), d.part("micros").number()), true
	case kind == change.DateTime:
		return moment(days(d.part("date").number())+d.part("time").number(), kind)
	case kind == change.Timestamp && d.kind == "record":
		return moment(d.part("timestamp").number(), kind)
	case kind == change.Timestamp && d.logical == "timestamp-millis":
		return moment(max(-9e15, min(d.number(), 9e15))*1000, kind)
	case kind == change.Timestamp:
		return moment(d.number(), kind)
	case kind == change.Date:
		return moment(days(d.number()), kind)
	case kind == change.Time && (d.number() < 0 || d.number() >= microsPerDay):
		return row.Spell(d.text, change.Type{Kind: change.Duration}, false), false
	case kind == change.Time:
		return time.UnixMicro(d.number()).UTC().Format(row.TimeLayout(kind)), true
	case kind == change.JSON && d.kind != "string":
		return d.json(false), true
	}
	return d.text, true
}

func moment(micros int64, kind change.Kind) (string, bool) {
	if micros >= infinity {
		return "infinity", false
	} else if micros <= minusInfinity {
		return "-infinity", false
	}
	at := time.UnixMicro(micros).UTC()
	return at.Format(row.TimeLayout(kind)), row.InRange(at)
}

// period is an interval in ISO 8601, with whole days taken out of its hours.
func period(months, hours, micros int64) string {
	hours, micros = hours+micros/3600e6, micros%3600e6
	part := func(n int64, unit string) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt(n, 10) + unit
	}
	date, clock := part(months/12, "Y")+part(months%12, "M")+part(hours/24, "D"), part(hours%24, "H")+part(micros/60e6, "M")
	if micros%60e6 != 0 {
		clock += row.Plain(fmt.Sprint(micros%60e6, "e-6")) + "S"
	}
	if clock != "" {
		return "P" + date + "T" + clock
	} else if date == "" {
		return "P0D"
	}
	return "P" + date
}

// json writes a datum. An array of PostgreSQL's is a plain one, unless it is to be nested as the file has it.
func (d *datum) json(nested bool) string {
	kind := d.unified(false).Kind
	switch {
	case d.kind == "null":
		return "null"
	case strings.HasPrefix(d.name, arrayRecord) && !nested:
		if inner := d.part("nestedArray"); inner.kind != "null" {
			return inner.json(false)
		}
		return d.part("elementValue").json(false)
	case kind != change.JSON || d.kind == "string":
		text, _ := d.value()
		if row.Floating(change.Type{Kind: kind}) {
			text = row.Spell(text, change.Type{Kind: kind}, false)
		}
		if (kind == change.JSON || kind == change.Bool || kind == change.Duration || row.Numeric(d.unified(false))) && json.Valid([]byte(text)) {
			return text
		}
		return row.Quote(text)
	}
	parts := make([]string, len(d.parts))
	for i := range d.parts {
		if parts[i] = d.parts[i].json(nested); d.kind != "array" {
			parts[i] = row.Quote(d.parts[i].key) + ":" + parts[i]
		}
	}
	if d.kind == "array" {
		return "[" + strings.Join(parts, ",") + "]"
	}
	return "{" + strings.Join(parts, ",") + "}"
}
