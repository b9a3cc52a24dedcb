package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"
)

// These hold for every bucket that is a service.
const (
	// uploadPool is how many uploads may be under way.
	uploadPool = 8
	// A client would retry for ever, and nobody would hear of an outage.
	attempts        = 5
	callTimeout     = time.Minute
	transferTimeout = 30 * time.Minute
	// uploadKey is the metadata by which an upload knows its own object.
	uploadKey = "millrace-upload"
)

// What a service refuses, and trying again will not mend.
var (
	ErrDenied   = errors.New("access to the bucket is denied")
	ErrNoBucket = errors.New("there is no such bucket")
)

// hidden reports whether Walk leaves out an object in a folder.
func hidden(folder, name string) bool {
	return strings.HasSuffix(name, "/") || strings.Contains("/"+name[len(folder):], "/.")
}

// download ends its context when it is closed.
type download struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (d download) Close() error {
	defer d.cancel()
	return d.ReadCloser.Close()
}

// ErrOverwrites means that a store has let an object be created twice.
var ErrOverwrites = errors.New("the store ignores If-None-Match, so nothing would keep two writers from replacing each other's commits")

// Probe makes sure that objects can be created, read, listed and deleted in a folder, and that none is created twice. It leaves nothing behind.
func Probe(ctx context.Context, b Bucket, folder string) error {
	name := folder + "probe-" + rand.Text()
	// The listing comes first, since some stores make a missing bucket for whoever writes to it.
	if _, err := b.List(ctx, folder, name); err != nil {
		return err
	} else if err := Create(ctx, b, name, []byte("first")); err != nil {
		return err
	}
	err := Create(ctx, b, name, []byte("second"))
	if err == nil {
		err = ErrOverwrites
	} else if errors.Is(err, fs.ErrExist) {
		_, err = Read(ctx, b, name)
	}
	return cmp.Or(err, b.Delete(ctx, name))
}
