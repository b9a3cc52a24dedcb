package avro

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"millrace/change"
	"millrace/change/row"
)

// node is a type in the schema of a file from anywhere.
type node struct {
	kind, name, logical    string
	precision, scale, size int
	symbols                []string
	// members are a record's fields, a union's branches, or the one type of an array or a map.
	members []member
}

type member struct {
	name string
	*node
	// column is set in the files that Millrace wrote.
	column *change.Column
}

// maxDepth bounds the nesting of a schema and of its values.
const maxDepth = 64

var errSchema = fmt.Errorf("%w: its schema cannot be read", ErrDamaged)

// schemaParser knows the named types so far.
type schemaParser map[string]*node

func (p schemaParser) parse(raw json.RawMessage, depth int) (*node, error) {
	var name string
	var branches []json.RawMessage
	switch {
	case depth > maxDepth || len(raw) == 0:
		return nil, errSchema
	case json.Unmarshal(raw, &name) == nil:
		if n := p[name[strings.LastIndexByte(name, '.')+1:]]; n != nil {
			return n, nil
		}
		return &node{kind: name}, nil
	case json.Unmarshal(raw, &branches) == nil:
		n := &node{kind: "union"}
		for _, branch := range branches {
			if err := p.add(n, member{}, branch, depth); err != nil {
				return nil, err
			}
		}
		return n, nil
	}
	var d struct {
		Type, Items, Values    json.RawMessage
		Name, LogicalType      string
		Precision, Scale, Size int
		Symbols                []string
		Fields                 []struct {
			Name   string
			Type   json.RawMessage
			Column *change.Column `json:"millrace"`
		}
	}
	if json.Unmarshal(raw, &d) != nil {
		return nil, errSchema
	} else if json.Unmarshal(d.Type, &name) != nil || p[name] != nil {
		return p.parse(d.Type, depth+1)
	}
	n := &node{kind: name, name: d.Name[strings.LastIndexByte(d.Name, '.')+1:], logical: d.LogicalType, precision: d.Precision, scale: d.Scale, size: d.Size, symbols: d.Symbols}
	if n.logical == "decimal" && (n.scale < 0 || n.scale > maxScale || n.precision < 1) {
		return nil, errSchema
	} else if n.name != "" {
		p[n.name] = n
	}
	if name == "array" || name == "map" {
		return n, p.add(n, member{}, append(d.Items, d.Values...), depth)
	}
	for _, f := range d.Fields {
		if err := p.add(n, member{name: f.Name, column: f.Column}, f.Type, depth); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// maxScale is PostgreSQL's.
const maxScale = 16383

func (p schemaParser) add(to *node, m member, raw json.RawMessage, depth int) (err error) {
	m.node, err = p.parse(raw, depth+1)
	to.members = append(to.members, m)
	return err
}

// sole is the type of a union that has one besides null.
func (n *node) sole() *node {
	if n.kind != "union" {
		return n
	}
	var found *node
	for _, m := range n.members {
		if m.kind != "null" && found != nil {
			return n
		} else if m.kind != "null" {
			found = m.node
		}
	}
	return cmp.Or(found, &node{kind: "null"})
}

func (n *node) member(name string) *member {
	for i := range n.members {
		if n.members[i].name == name {
			return &n.members[i]
		}
	}
	return nil
}

// datum is a decoded value. That of a union is its branch's.
type datum struct {
	*node
	// text is a scalar as Vector.Text prints its plain type, and key its name in a record or a map.
	text, key string
	parts     []datum
	// raw is the bytes of a record's field.
	raw []byte
}

func (d *datum) part(name string) *datum {
	for i := range d.parts {
		if d.parts[i].key == name {
			return &d.parts[i]
		}
	}
	return &datum{node: &node{kind: "null"}}
}

func (d *datum) number() int64 {
	n, _ := strconv.ParseInt(d.text, 10, 64) // another type's is 0
	return n
}

// decoder reads values by their nodes. Its fuel bounds the work on values that take no bytes.
type decoder struct {
	*cursor
	fuel int
}

func (c *decoder) decode(n *node, depth int) (d datum) {
	d.node = n
	if c.fuel--; c.fuel < 0 || depth > maxDepth {
		c.bad = true
	}
	if c.bad {
		return d
	}
	switch n.kind {
	case "null":
	case "boolean":
		d.text = strconv.FormatBool(c.take(1)[0] != 0)
	case "int", "long":
		d.text = strconv.FormatInt(c.long(), 10)
	case "float":
		d.text = strconv.FormatFloat(float64(math.Float32frombits(binary.LittleEndian.Uint32(c.take(4)))), 'g', -1, 64)
	case "double":
		d.text = strconv.FormatFloat(math.Float64frombits(binary.LittleEndian.Uint64(c.take(8))), 'g', -1, 64)
	case "string":
		d.text = c.text()
	case "bytes":
		d.text = n.binary(c.bytes())
	case "fixed":
		d.text = n.binary(c.take(int64(n.size)))
	case "enum":
		if i := c.index(len(n.symbols)); !c.bad {
			d.text = n.symbols[i]
		}
	case "union":
		if i := c.index(len(n.members)); !c.bad {
			return c.decode(n.members[i].node, depth+1)
		}
	case "record":
		d.parts = make([]datum, 0, len(n.members))
		for i := 0; i < len(n.members) && !c.bad; i++ {
			start := c.rest
			d.parts = append(d.parts, c.decode(n.members[i].node, depth+1))
			d.parts[i].key, d.parts[i].raw = n.members[i].name, start[:len(start)-len(c.rest)]
		}
	case "array", "map":
		d.parts = c.items(n, depth)
	default:
		c.bad = true
	}
	return d
}

func (c *decoder) items(n *node, depth int) (parts []datum) {
	for count := c.long(); count != 0 && !c.bad && len(n.members) == 1; count = c.long() {
		if count < 0 {
			count = -count
			c.long() // the block's size
		}
		for ; count > 0 && !c.bad; count-- {
			key := ""
			if n.kind == "map" {
				key = c.text()
			}
			parts = append(parts, c.decode(n.members[0].node, depth+1))
			parts[len(parts)-1].key = key
		}
	}
	return parts
}

func (c *decoder) index(count int) int64 {
	i := c.long()
	c.bad = c.bad || i < 0 || i >= int64(count)
	return i
}

func (c *decoder) text() string {
	data := c.bytes()
	c.bad = c.bad || !utf8.Valid(data)
	return string(data)
}

func (n *node) binary(data []byte) string {
	if n.logical == "decimal" && len(data) <= 1<<16 {
		return row.DecimalText(data, n.scale)
	}
	return base64.StdEncoding.EncodeToString(data)
}
