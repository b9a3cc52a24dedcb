package avro

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/change/row"
)

// The forms, each for one kind. A file holds all that the kind's plain form does.
const (
	// FormBytes is Bytes as they are, and FormBits Text of 0 and 1 as bytes.
	FormBytes change.Form = "bytes"
	FormBits  change.Form = "bits"
	// FormJSON and FormNumber only label JSON and Text.
	FormJSON   change.Form = "json"
	FormNumber change.Form = "number"
	// FormDate is a Date in days, and FormInstant a Timestamp with an offset of 0.
	FormDate    change.Form = "date"
	FormInstant change.Form = "timestampTz"
	// FormZonedTime is Text as AppendZonedTime writes it, and FormInterval as AppendInterval does.
	FormZonedTime change.Form = "timeTz"
	FormInterval  change.Form = "interval"

	varcharPrefix = "varchar "
)

// Varchar is the form of Text that has a greatest length.
func Varchar(length int) change.Form { return change.Form(varcharPrefix + strconv.Itoa(length)) }

var records = map[change.Form]string{
	FormInstant:   `{"name":"timestamp","type":{"type":"long","logicalType":"timestamp-micros"}},{"name":"offset","type":{"type":"int","logicalType":"time-millis"}}`,
	FormZonedTime: `{"name":"time","type":{"type":"long","logicalType":"time-micros"}},{"name":"offset","type":{"type":"int","logicalType":"time-millis"}}`,
	FormInterval:  `{"name":"months","type":"int"},{"name":"hours","type":"int"},{"name":"micros","type":"long"}`,
}

// formed is a field's type. A record is spelt out once, and then goes by the name that it leaves in defined.
func formed(f change.Form, t change.Type, field string, defined map[string]bool) string {
	if length, ok := strings.CutPrefix(string(f), varcharPrefix); ok {
		return `{"type":"string","logicalType":"varchar","length":` + length + `}`
	} else if element, ok := elementOf(f); ok {
		name := arrayRecord + "_" + field
		defined[name] = true
		return fmt.Sprintf(`{"type":"record","name":"%s","fields":[{"name":"nestedArray","type":["null",{"type":"array","items":"%[1]s"}],"default":null},`+
			`{"name":"elementValue","type":["null",%s],"default":null}]}`, name, formed(element.Form, element.Type, "", defined))
	}
	switch f {
	case FormBytes, FormBits:
		return `"bytes"`
	case FormJSON, FormNumber:
		return `{"type":"string","logicalType":"` + string(f) + `"}`
	case FormDate:
		return `{"type":"int","logicalType":"date"}`
	case FormInstant, FormZonedTime, FormInterval:
		if defined[string(f)] {
			return `"` + string(f) + `"`
		}
		defined[string(f)] = true
		return `{"type":"record","name":"` + string(f) + `","fields":[` + records[f] + `]}`
	}
	return form(t)
}

// former gives the values of a row their forms.
type former struct {
	// columns end with the last one whose bytes change.
	columns []change.Column
	out     []byte
}

func newFormer(columns []change.Column) former {
	for len(columns) > 0 && keepsBytes(columns[len(columns)-1].Form) {
		columns = columns[:len(columns)-1]
	}
	return former{columns: columns}
}

func keepsBytes(f change.Form) bool {
	return f == "" || f == FormJSON || f == FormNumber || f == FormBits || strings.HasPrefix(string(f), varcharPrefix)
}

// apply gives a payload that is good until the next call.
func (f *former) apply(payload []byte) []byte {
	if len(f.columns) == 0 {
		return payload
	}
	c, out := cursor{rest: payload}, Recycle(f.out)
	for i := range f.columns {
		if column := &f.columns[i]; c.rest[0] == branchNull || keepsBytes(column.Form) {
			c.skip(column.Kind)
		} else {
			c.take(1)
			out = appendFormed(append(out, payload[:len(payload)-len(c.rest)]...), &c, column.Form)
			payload = c.rest
		}
	}
	f.out = append(out, payload...)
	return f.out
}

// appendFormed takes a plain value, which its source's reader has checked.
func appendFormed(out []byte, c *cursor, f change.Form) []byte {
	switch f {
	case FormBytes:
		digits := c.bytes()
		out, _ = hex.AppendDecode(binary.AppendVarint(out, int64(len(digits)/2)), digits)
		return out
	case FormDate:
		return binary.AppendVarint(out, c.long()/microsPerDay)
	case FormInstant:
		return append(binary.AppendVarint(out, c.long()), 0)
	case FormZonedTime:
		micros, offset, _ := ParseZonedTime(c.bytes())
		return binary.AppendVarint(binary.AppendVarint(out, micros), offset*1000)
	case FormInterval:
		// Only whole days go into the hours, which keeps a day apart from 24 hours.
		months, days, micros, _ := ParseInterval(c.bytes())
		return binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(out, months), 24*days), micros)
	}
	element, _ := elementOf(f)
	out, _ = appendArray(out, c.bytes(), element.Kind)
	return out
}

// formed is value for a column that has a form.
func (c *cursor) formed(v *row.Vector, column *change.Column) {
	if keepsBytes(column.Form) {
		c.value(v, column.Kind)
		return
	} else if c.take(1)[0] == branchNull {
		v.AddNull()
		return
	}
	switch element, array := elementOf(column.Form); {
	case column.Form == FormBytes && column.Kind == change.Bytes:
		v.AddBytes(c.bytes())
	case column.Form == FormDate && column.Kind == change.Date:
		v.AddInt(c.long() * microsPerDay)
	case column.Form == FormInstant && column.Kind == change.Timestamp:
		v.AddInt(c.long())
		c.long()
	case column.Form == FormZonedTime && column.Kind == change.Text:
		v.Data = AppendZonedTime(v.Data, c.long(), c.long()/1000)
		v.AddBytes(nil)
	case column.Form == FormInterval && column.Kind == change.Text:
		v.Data = AppendInterval(v.Data, c.long(), c.long()/24, c.long())
		v.AddBytes(nil)
	case array && column.Kind == change.JSON:
		v.Data = c.array(v.Data, element.Kind, 0)
		v.AddBytes(nil)
	default:
		c.bad = true
		v.AddNull()
	}
}

// formedLine is a value in Datastream's JSON.
func formedLine(v *row.Vector, at int, c change.Column) string {
	if _, array := elementOf(c.Form); array && !v.Null[at] {
		return string(v.Bytes(at))
	} else if (c.Form == FormBytes || c.Form == FormBits) && !v.Null[at] {
		return `"` + base64.StdEncoding.EncodeToString(v.Bytes(at)) + `"`
	}
	return lineValue(v, at, c.Type)
}

// fromLine undoes that for a value that is not JSON, and gives what Vector.AddText takes.
func fromLine(text string, c change.Column) (string, bool) {
	if c.Form == FormBits {
		bits, err := base64.StdEncoding.DecodeString(text)
		return string(bits), err == nil
	}
	return row.Coerce(text, c.Type, c.Form != FormBytes)
}
