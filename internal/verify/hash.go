package verify

import (
	"crypto/sha256"
	"encoding/json"

	"millrace/avro"
	"millrace/change"
)

// hasher gives a row of either side its key and its sum.
type hasher struct {
	schema *change.Table
	// stored are the columns that count. A virtual one follows from them, and may depend on who reads it.
	stored     []int
	parsesJSON bool
	values     avro.Values
	key, row   []byte
}

func (c *comparison) newHasher() *hasher { return newHasher(c.schema, c.ParsesJSON) }

func newHasher(schema *change.Table, parsesJSON bool) *hasher {
	h := &hasher{schema: schema, parsesJSON: parsesJSON}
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
	for i := 0; h.parsesJSON && i < len(h.values); i++ {
		if h.schema.Columns[i].Kind == change.JSON && !h.values[i].IsNull() {
			h.values[i] = respell(h.values[i])
		}
	}
	return h.values
}

// respell gives a document the one spelling of its values, with numbers as doubles.
func respell(v avro.Value) avro.Value {
	var document any
	if json.Unmarshal(v.Bytes(), &document) != nil {
		return v
	}
	text, _ := json.Marshal(document) // what was read can be written
	var row avro.Row
	row.String(text)
	return avro.Value{Data: row.Payload(), Original: v.Original}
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
