package avro

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/change/row"
)

// The plain form of an array is JSON with no spaces. A boolean, an integer or a finite float is
// bare in it. Any other element is a string, also one of JSON, which could be taken for a dimension or a NULL.

const arrayPrefix = "array of "

// ArrayOf is the form of an array, if it has one for such elements.
func ArrayOf(element change.Column) (change.Form, bool) {
	switch kind := element.Kind; {
	case kind == change.Decimal || element.Form == FormNumber:
		return arrayPrefix + FormNumber, true
	case kind == change.Bool || kind == change.Int32 || kind == change.Int64 || row.Floating(element.Type) || kind == change.JSON || kind == change.Bytes,
		kind == change.Text && keepsBytes(element.Form) && element.Form != FormBits:
		return arrayPrefix + change.Form(kind), true
	}
	return "", false
}

// Element is the kind that an array's form has its elements as. It is empty for any other form.
func Element(f change.Form) change.Kind {
	if element, ok := elementOf(f); ok {
		return element.Kind
	}
	return ""
}

func elementOf(f change.Form) (element change.Column, ok bool) {
	name, ok := strings.CutPrefix(string(f), arrayPrefix)
	switch element.Kind = change.Kind(name); change.Form(name) {
	case FormNumber:
		element.Kind, element.Form = change.Text, FormNumber
	case FormJSON, FormBytes:
		element.Form = change.Form(name)
	}
	return element, ok
}

// AppendElement writes an element of text, of JSON, or of bytes in base64.
func AppendElement(out, text []byte) []byte {
	out = append(out, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = append(out, '\\', 'u', '0', '0', '0'+c>>4, "0123456789abcdef"[c&15])
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// AppendFloat writes an element of a kind of float.
func AppendFloat(out []byte, f float64, kind change.Kind) []byte {
	switch {
	case math.IsNaN(f):
		return append(out, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(out, `"-Infinity"`...)
	}
	return strconv.AppendFloat(out, f, 'g', -1, FloatSize(kind))
}

// FloatSize is the bits of a kind of float.
func FloatSize(kind change.Kind) int {
	if kind == change.Float {
		return 32
	}
	return 64
}

// appendArray turns the first value of a plain array into its record.
func appendArray(out, plain []byte, kind change.Kind) (_, rest []byte) {
	if plain[0] == '[' {
		start, count := len(out)+1, int64(0)
		for out = append(out, branchValue); plain[0] != ']' && plain[1] != ']'; count++ {
			out, plain = appendArray(out, plain[1:], kind)
		}
		if count == 0 {
			return append(out, 0, branchNull), plain[2:]
		}
		return append(prefix(out, start, count), 0, branchNull), plain[1:]
	}
	if out = append(out, branchNull); plain[0] == 'n' {
		return append(out, branchNull), plain[len("null"):]
	}
	out = append(out, branchValue)
	start := len(out)
	if plain[0] == '"' {
		out, plain = appendUnquoted(out, plain)
	} else {
		end := bytes.IndexAny(plain, ",]")
		out, plain = append(out, plain[:end]...), plain[end:]
	}
	switch text := out[start:]; kind {
	case change.Bool:
		return appendBool(out[:start-1], text[0] == 't'), plain
	case change.Int32, change.Int64:
		n, _ := strconv.ParseInt(string(text), 10, 64)
		return binary.AppendVarint(out[:start], n), plain
	case change.Float:
		f, _ := strconv.ParseFloat(string(text), 32)
		return binary.LittleEndian.AppendUint32(out[:start], math.Float32bits(float32(f))), plain
	case change.Double:
		f, _ := strconv.ParseFloat(string(text), 64)
		return binary.LittleEndian.AppendUint64(out[:start], math.Float64bits(f)), plain
	case change.Bytes:
		decoded, _ := base64.StdEncoding.AppendDecode(out, text)
		out = append(decoded[:start], decoded[len(out):]...)
	}
	return prefix(out, start, int64(len(out)-start)), plain
}

// appendUnquoted undoes AppendElement.
func appendUnquoted(out, plain []byte) (_, rest []byte) {
	i := 1
	for ; plain[i] != '"'; i++ {
		c := plain[i]
		if c == '\\' && plain[i+1] == 'u' {
			i += len(`u0000`)
			c = (plain[i-1]-'0')<<4 | byte(strings.IndexByte("0123456789abcdef", plain[i]))
		} else if c == '\\' {
			i++
			c = plain[i]
		}
		out = append(out, c)
	}
	return out, plain[i+1:]
}

// prefix puts a number in front of what begins at start.
func prefix(out []byte, start int, n int64) []byte {
	var number [binary.MaxVarintLen64]byte
	size := binary.PutVarint(number[:], n)
	out = append(out, number[:size]...)
	copy(out[start+size:], out[start:])
	copy(out[start:], number[:size])
	return out
}

// array reads a record, and writes it plainly.
func (c *cursor) array(out []byte, kind change.Kind, depth int) []byte {
	if c.bad = c.bad || depth > maxDepth; c.bad {
		return out
	} else if c.take(1)[0] != branchNull {
		out = append(out, '[')
		c.skipArray(func() { out = append(c.array(out, kind, depth+1), ',') })
		c.bad = c.bad || c.take(1)[0] != branchNull
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	} else if c.take(1)[0] == branchNull {
		return append(out, "null"...)
	}
	switch kind {
	case change.Bool:
		return strconv.AppendBool(out, c.take(1)[0] != 0)
	case change.Int32, change.Int64:
		return strconv.AppendInt(out, c.long(), 10)
	case change.Float:
		return AppendFloat(out, float64(math.Float32frombits(binary.LittleEndian.Uint32(c.take(4)))), kind)
	case change.Double:
		return AppendFloat(out, math.Float64frombits(binary.LittleEndian.Uint64(c.take(8))), kind)
	case change.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), c.bytes()), '"')
	}
	return AppendElement(out, c.bytes())
}
