package postgres

import (
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"millrace/reader/remote"
)

// The log's reader pauses when it is told so. It must be told once for each read of the socket, and not for each message.
func TestDrainedOnlyBeforeAReadOfTheSocket(t *testing.T) {
	server, client := net.Pipe()
	go func() {
		_, _ = server.Write(make([]byte, 1000))
		_, _ = server.Write(make([]byte, 30))
	}()
	var reads []int
	b := newBuffered(&remote.Socket{Conn: client, Patience: time.Minute})
	b.drained = func(lastRead int) { reads = append(reads, lastRead) }
	if _, err := io.ReadFull(iotest.OneByteReader(b), make([]byte, 1030)); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(reads, []int{0, 1000}) {
		t.Errorf("drained after reads of %v bytes", reads)
	}
}
