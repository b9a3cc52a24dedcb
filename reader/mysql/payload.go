package mysql

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// payload handles a compressed transaction, an event at a time: unpacked, it
// may be far larger than memory. Its events have no offsets of their own.
func (f *follower) payload(body []byte, offset uint64) error {
	compressed := true
	for {
		field, n := lengthEncoded(body)
		if n == 0 {
			return errBadEvent
		}
		if body = body[n:]; field == replication.OTW_PAYLOAD_HEADER_END_MARK {
			break
		}
		size, n := lengthEncoded(body)
		if n == 0 || size > uint64(len(body)-n) {
			return errBadEvent
		}
		if field == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			algorithm, _ := lengthEncoded(body[n:])
			compressed = algorithm != replication.NONE
		}
		body = body[n+int(size):]
	}

	var in io.Reader = bytes.NewReader(body)
	if compressed {
		var err error
		if f.unzip == nil { // with no concurrency it has no goroutine to close
			if f.unzip, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
				return err
			}
		}
		if err := f.unzip.Reset(in); err != nil {
			return err
		}
		in = f.unzip
	}
	event := make([]byte, replication.EventHeaderSize)
	for {
		_, err := io.ReadFull(in, event[:replication.EventHeaderSize])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			size := max(int(binary.LittleEndian.Uint32(event[sizeOffset:])), replication.EventHeaderSize)
			event = slices.Grow(event[:replication.EventHeaderSize], size)[:size]
			_, err = io.ReadFull(in, event[replication.EventHeaderSize:])
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errBadEvent, err)
		}
		if err := f.event(event, offset); err != nil {
			return err
		}
	}
}
