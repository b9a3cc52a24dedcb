package verify

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"regexp"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// hasher gives a row of either side its key and its sum.
type hasher struct {
	schema *change.Table
	// stored are the columns that count. A virtual one follows from them, and may depend on who reads it.
	stored   []int
	json     warehouse.JSONFidelity
	values   avro.Values
	key, row []byte
}

func (c *comparison) newHasher() *hasher { return newHasher(c.schema, c.JSON) }

func newHasher(schema *change.Table, fidelity warehouse.JSONFidelity) *hasher {
	h := &hasher{schema: schema, json: fidelity}
	for i, column := range schema.Columns {
		if !column.Virtual {
			h.stored = append(h.stored, i)
		}
	}
	return h
}

// split is good until the next call.
func (h *hasher) split(row *avro.Row) avro.Values {
	h.values = row.Values(h.schema.Columns, h.values)
	h.values.Unsign(h.schema.Columns)
	for i := 0; h.json != warehouse.SameText && i < len(h.values); i++ {
		if h.schema.Columns[i].Kind == change.JSON && !h.values[i].IsNull() {
			h.values[i] = respell(h.values[i], h.json)
		}
	}
	return h.values
}

// stringOrNumber finds those in JSON.
var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// respell gives a document the one spelling of its values.
func respell(v avro.Value, fidelity warehouse.JSONFidelity) avro.Value {
	data := v.Bytes()
	if fidelity == warehouse.SameValues {
		data = stringOrNumber.ReplaceAllFunc(data, func(token []byte) []byte { return []byte(row.Plain(string(token))) })
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if fidelity == warehouse.SameValues {
		decoder.UseNumber()
	}
	var document any
	if decoder.Decode(&document) != nil {
		return v
	}
	text, _ := json.Marshal(document) // what was read can be written
	var encoded avro.Row
	encoded.String(text)
	return avro.Value{Data: encoded.Payload(), Original: v.Original}
}

// hash takes the whole row for the key of a table that has none. The key is good until the next call.
func (h *hasher) hash(row *avro.Row) ([]byte, sum) {
	values := h.split(row)
	if h.row = values.Pack(h.row[:0], h.stored); len(h.schema.Key) == 0 {
		return h.row, sum{}
	}
	h.key = values.Pack(h.key[:0], h.schema.Key)
	digest := sha256.Sum256(h.row)
	return h.key, sum(digest[:])
}

// rekey is the key that hash gives for one of capture's.
func (h *hasher) rekey(key []byte) []byte {
	columns := h.schema.KeyColumns()
	if values, err := avro.Unpack(key, columns); err == nil {
		values.Unsign(columns)
	}
	return key
}
