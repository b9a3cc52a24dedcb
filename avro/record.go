package avro

import (
	"bytes"

	"millrace/change"
	"millrace/change/row"
)

// decodeRecord adds one record, in the order of schemaTemplate.
func decodeRecord(b *row.Batch, c *cursor, columns []change.Column, last *repeated) {
	b.UUID.AddBytes(c.bytes())
	if !c.skipSame(last.head) {
		last.readHead(c)
	}
	b.ReadTime.AddInt(last.readTime)
	b.SourceTime.AddInt(last.sourceTime)
	b.ReadMethod.AddBytes(last.method)
	b.SourceType.AddBytes(last.sourceType)
	if last.hasSortKeys {
		c.skipSortKey()
		c.skipArray(c.skipSortKey)
	}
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

// readHead goes from after the uuid to before the last of the sort_keys.
func (last *repeated) readHead(c *cursor) {
	start := c.rest
	last.readTime, last.sourceTime = c.long()*1000, c.long()*1000
	c.bytes() // object
	last.method = append(last.method[:0], c.bytes()...)
	last.sourceType, _, _ = bytes.Cut(last.method, []byte("-"))
	c.bytes() // stream_name
	c.bytes() // schema_key
	keys := c.long()
	for last.hasSortKeys = keys > 0; keys > 1 && !c.bad; keys-- {
		c.skipSortKey()
	}
	last.head = append(last.head[:0], start[:len(start)-len(c.rest)]...)
}

func (c *cursor) skipSortKey() {
	if c.take(1)[0] == stringItem {
		c.bytes()
	} else {
		c.long()
	}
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
	head, method, sourceType, table []byte
	readTime, sourceTime            int64
	hasSortKeys, postgres           bool
}
