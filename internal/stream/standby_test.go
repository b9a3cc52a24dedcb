package stream

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/faults"
	"millrace/internal/mysqltest"
)

// The first has looked at its lease, and freezes just before it creates its cut. Its successor has no cut of its own due.
func TestHolderFrozenAtItsCommit(t *testing.T) {
	server, err := mysqltest.NewSmall(true)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	must(t, server.Exec("CREATE DATABASE app; CREATE TABLE app.t (id INT PRIMARY KEY)"))
	x := &site{T: t, server: server, dir: filepath.Join(t.TempDir(), "data")}
	x.sync("capture")
	must(t, server.Exec("INSERT INTO app.t VALUES (1)"))

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	start := func(interval string, hook faults.Hook) *Stream {
		cfg, err := config.Load(config.Inputs{File: os.DevNull, Environment: []string{
			"MILLRACE_SOURCE=" + server.URL(), "MILLRACE_DATA_DIR=" + t.TempDir(), "MILLRACE_BUCKET=" + filepath.Join(x.dir, "bucket"),
			"MILLRACE_ONLY=capture", "MILLRACE_TAKEOVER_AFTER=2s", "MILLRACE_ROTATION_INTERVAL=" + interval,
		}})
		must(t, err)
		s, err := Open(ctx, Options{Config: cfg, Now: time.Now, Log: slog.New(slog.DiscardHandler)})
		must(t, err)
		s.bucket = faults.NewStore(s.bucket, hook)
		s.lease = s.newLease()
		running.Go(func() { _ = s.Run(ctx); _ = s.Close() })
		return s
	}

	var frozen atomic.Bool
	frozenAt, thaw, outcome := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	start("100ms", func(operation string, do func() error) error {
		name, creates := strings.CutPrefix(operation, "create ")
		if creates && strings.HasPrefix(name, change.Layout(change.DefaultPrefix).Cuts()) && x.holdsFile() && frozen.CompareAndSwap(false, true) {
			close(frozenAt)
			<-thaw
			err := do()
			outcome <- err
			return err
		} else if frozen.Load() {
			<-thaw
		}
		return do()
	})
	<-frozenAt
	for second := start("1h", new(faults.Plan).Hook); !second.reads(); {
		time.Sleep(20 * time.Millisecond)
	}
	if close(thaw); <-outcome == nil {
		t.Error("the frozen one has committed")
	}
}

func (x *site) holdsFile() bool {
	_, err := os.Stat(filepath.Join(x.dir, "bucket", change.DefaultPrefix, "app_t"))
	return err == nil
}

func (s *Stream) reads() bool {
	s.monitor.mu.Lock()
	defer s.monitor.mu.Unlock()
	return s.monitor.progress != nil
}
