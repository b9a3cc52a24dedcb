package mysql

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/avro"
)

const packetBuffer = 128 << 10

// packets reads a long reply straight from a connection, in place.
type packets struct {
	conn  *conn
	in    *bufio.Reader
	large []byte
}

// command sends a command whose reply the caller reads to its end, or else
// closes the connection.
func (c *conn) command(payload []byte) (*packets, error) {
	c.ResetSequence()
	if err := c.WritePacket(append(make([]byte, 4), payload...)); err != nil {
		return nil, err
	}
	return &packets{conn: c, in: bufio.NewReaderSize(c.Conn.Conn.Conn, packetBuffer)}, nil
}

// next returns a packet that is good until the next call, or the server's error.
func (p *packets) next() ([]byte, error) {
	data, err := p.read()
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the source closed the connection")
	case err != nil:
		return nil, err
	case len(data) == 0:
		return nil, proto.ErrMalformPacket
	case data[0] == proto.ERR_HEADER:
		return nil, p.conn.HandleErrorPacket(slices.Clone(data))
	}
	return data, nil
}

func (p *packets) read() ([]byte, error) {
	p.large = avro.Recycle(p.large)
	for {
		header, err := p.in.Peek(4)
		if err != nil {
			return nil, err
		}
		size := int(littleEndian(header[:3]))
		if len(p.large) == 0 && 4+size <= packetBuffer {
			whole, err := p.in.Peek(4 + size)
			if err != nil {
				return nil, err
			}
			_, err = p.in.Discard(len(whole))
			return whole[4:], err
		}
		if _, err := p.in.Discard(4); err != nil {
			return nil, err
		}
		start := len(p.large)
		p.large = slices.Grow(p.large, size)[:start+size]
		if _, err := io.ReadFull(p.in, p.large[start:]); err != nil || size < proto.MaxPayloadLen {
			return p.large, err
		}
	}
}

// waiting reports whether the next packet has begun to arrive.
func (p *packets) waiting() bool { return p.in.Buffered() > 0 }

// lengthEncoded reads the protocol's variable-length integer. Its size is 0 if
// the data end too soon.
func lengthEncoded(b []byte) (value uint64, size int) {
	if len(b) == 0 {
		return 0, 0
	}
	switch b[0] {
	case 0xfc:
		size = 3
	case 0xfd:
		size = 4
	case 0xfe:
		size = 9
	default:
		return uint64(b[0]), 1
	}
	if len(b) < size {
		return 0, 0
	}
	return littleEndian(b[1:size]), size
}

// littleEndian reads up to 8 bytes. It and bigEndian take a whole word where the memory is there, and drop the rest.
func littleEndian(b []byte) (v uint64) {
	if cap(b) >= 8 {
		return binary.LittleEndian.Uint64(b[:8]) & (1<<(8*uint(len(b))) - 1)
	}
	for i, c := range b {
		v |= uint64(c) << (8 * i)
	}
	return v
}

func bigEndian(b []byte) (v uint64) {
	if cap(b) >= 8 {
		return binary.BigEndian.Uint64(b[:8]) >> (64 - 8*uint(len(b)))
	}
	for _, c := range b {
		v = v<<8 | uint64(c)
	}
	return v
}

// signed extends the sign of a value of that many bytes.
func signed(v uint64, size int) int64 {
	shift := 64 - 8*size
	return int64(v<<shift) >> shift
}
