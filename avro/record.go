package avro

import (
	"bytes"

	"millrace/change"
	"millrace/change/row"
)

// decodeRecord adds one record, in the order of schemaTemplate.
func decodeRecord(b *row.Batch, c *cursor, columns []change.Column, last *repeated) {
	b.UUID.AddBytes(c.bytes())
	b.ReadTime.AddInt(c.long() * 1000)
	b.SourceTime.AddInt(c.long() * 1000)
	if start := c.rest; !c.skipSame(last.origin) {
		c.bytes() // object
		last.method = append(last.method[:0], c.bytes()...)
		last.sourceType, _, _ = bytes.Cut(last.method, []byte("-"))
		c.bytes() // stream_name
		c.bytes() // schema_key
		last.origin = append(last.origin[:0], start[:len(start)-len(c.rest)]...)
	}
	b.ReadMethod.AddBytes(last.method)
	b.SourceType.AddBytes(last.sourceType)
	c.skipArray(func() { // sort_keys
		if c.long() == 0 {
			c.bytes()
		} else {
			c.long()
		}
	})
	if last.postgres {
		postgresPlace(b, c)
	} else {
		mysqlPlace(b, c, last)
	}
	b.Sequence.AddInt(c.long())
	c.value(&b.Original, change.JSON)
	for i := range columns {
		if columns[i].Form == "" {
			c.value(&b.Payload[i], columns[i].Kind)
		} else {
			c.formed(&b.Payload[i], &columns[i])
		}
	}
	b.Rows++
}

func mysqlPlace(b *row.Batch, c *cursor, last *repeated) {
	if start := c.rest; !c.skipSame(last.table) {
		c.bytes()                         // table
		c.bytes()                         // database
		c.skipArray(func() { c.bytes() }) // primary_keys
		last.table = append(last.table[:0], start[:len(start)-len(c.rest)]...)
	}
	c.value(&b.LogFile, change.Text)
	c.value(&b.LogPosition, change.Int64)
	c.value(&b.ChangeType, change.Text)
	c.value(&b.Deleted, change.Bool)
}

// repeated holds the runs of the last record's envelope that the next is likely to share.
type repeated struct {
	origin, method, sourceType, table []byte
	postgres                          bool
}
