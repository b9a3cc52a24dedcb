package dataflow

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"strconv"

	"millrace/avro"
	"millrace/change"
	"millrace/merger/warehouse"
)

// stamp is all that the order of one of Datastream's rows is made of.
type stamp struct {
	millis, readMillis int64
	// These are fields of the event, as text. One that it lacks is empty.
	lsn, scn, rsID, ssn, file, offset []byte
	sequence, gtid, uuid, changeType  []byte
	deleted                           bool
	// row is its place in its file, and sum a hash of its values.
	row int64
	sum [6]byte
}

func appendPadded(out, text []byte, width int) []byte {
	for range width - len(text) {
		out = append(out, '0')
	}
	return append(out, text...)
}

// appendPosition appends the event's place in its source's log. That is empty for a backfilled row, which so loses to a change of its own second.
func (s *stamp) appendPosition(out []byte) []byte {
	switch {
	case len(s.lsn) > 0:
		high, low, _ := bytes.Cut(bytes.ToUpper(s.lsn), []byte("/"))
		return appendPadded(appendPadded(out, high, warehouse.LSNWidth), low, warehouse.LSNWidth)
	case len(s.scn) > 0:
		out = append(appendPadded(out, s.scn, warehouse.NumberWidth), bytes.TrimSpace(s.rsID)...)
		return appendPadded(append(out, '!'), s.ssn, warehouse.NumberWidth)
	case len(s.file) > 0:
		out = appendPadded(out, s.file[bytes.LastIndexByte(s.file, '.')+1:], warehouse.NumberWidth)
		return appendPadded(out, s.offset, warehouse.NumberWidth)
	}
	return out
}

// appendOrder ranks by the whole second and the position, as the template does. Rows of one logged event
// tie there. Of those, the halves of key changes that delete come first, and then all go by how
// they were read. The rest is a hash, so only equal rows tie, and nothing depends on the file's name.
func (s *stamp) appendOrder(out []byte) []byte {
	half, kept, counter := byte('1'), byte('1'), []byte("00000000")
	if string(s.changeType) == change.UpdateDelete.String() {
		half = '0'
	}
	if s.deleted {
		kept = '0'
	}
	if start := len(s.uuid) - len(counter); start >= 0 && len(bytes.Trim(s.uuid[start:], "01")) == 0 {
		counter = s.uuid[start:]
	}
	tie := s.sequence
	if len(tie) == 0 {
		tie = s.gtid[bytes.LastIndexByte(s.gtid, ':')+1:]
	}
	out = s.appendPosition(change.AppendPadded(out, s.millis/1000, warehouse.SecondWidth))
	out = change.AppendPadded(append(out, ' '), s.millis%1000, 3)
	out = append(append(append(out, byte('a'+min(len(tie), 25))), tie...), half)
	out = append(change.AppendPadded(out, s.readMillis, 13), counter...)
	out = append(change.AppendPadded(out, s.row, 10), kept)
	return hex.AppendEncode(out, s.sum[:])
}

// logPlace has other names in a stream that goes by GTIDs.
func logPlace(source avro.Fields) (file, offset *avro.Field) {
	if file = source.Get("binlog_file"); !file.Null {
		return file, source.Get("binlog_position")
	}
	return source.Get("log_file"), source.Get("log_position")
}

// eventOrder is that of a file's row of some number. A table that keeps every change knows a repeated row by it, so its hash must never change.
func eventOrder(e *avro.Event, millis, readMillis, number int64, deleted bool) string {
	text := func(name string) []byte { return []byte(e.Source.Get(name).Text) }
	file, offset := logPlace(e.Source)
	s := stamp{
		millis: millis, readMillis: readMillis, deleted: deleted, row: number,
		lsn: text("lsn"), scn: text("scn"), rsID: text("rs_id"), ssn: text("ssn"), file: []byte(file.Text), offset: []byte(offset.Text),
		sequence: text("sequence"), gtid: text("gtid"), uuid: []byte(e.Envelope.Get("uuid").Text), changeType: text("change_type"),
	}
	sum := sha256.New()
	for _, fields := range []avro.Fields{e.Source, e.Payload} {
		for _, f := range fields {
			_, _ = io.WriteString(sum, strconv.Itoa(len(f.Text))+strconv.FormatBool(f.Null)+f.Original+f.Text) // a hash takes every write
		}
	}
	copy(s.sum[:], sum.Sum(nil))
	return string(s.appendOrder(nil))
}

// tableOf takes MySQL's database for the schema.
func tableOf(e *avro.Event) change.Name {
	return change.Name{Schema: cmp.Or(e.Source.Get("schema").Text, e.Source.Get("database").Text), Table: e.Source.Get("table").Text}
}
