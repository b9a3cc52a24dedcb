package reader_test

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"millrace/change"
	"millrace/reader"
)

const (
	interval = time.Second
	// chunkRows makes the chunks of a seeded table end at ids 2, 4, 6 and so on.
	chunkRows = 2
)

// Short names for the events.
const (
	schema    = change.SchemaChanged
	started   = change.Started
	begun     = change.BackfillBegun
	done      = change.BackfillDone
	truncated = change.Truncated
	altered   = change.Altered
	dropped   = change.Dropped
	excluded  = change.Excluded
)

// rig runs captures between a fake source and a fake sink, on a fake clock.
type rig struct {
	*testing.T
	source *fakeSource
	sink   *fakeSink
	// options are for the next start, which adds where to resume.
	options reader.Options

	cancel context.CancelFunc
	ended  chan error

	mu       sync.Mutex
	requests []reader.Request
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, source: newFakeSource(), sink: new(fakeSink)}
		r.options = reader.Options{
			Source: r.source, Sink: r.sink, Interval: interval,
			Selected: func(change.Name) bool { return true },
			Backfill: reader.BackfillOptions{Automatic: true, Workers: 2, ChunkRows: chunkRows},
			Requests: r.takeRequests, Report: func(reader.Progress) {},
			Now: time.Now, Log: slog.New(slog.DiscardHandler),
		}
		defer func() {
			if r.ended != nil {
				r.stop()
			}
		}()
		test(r)
	})
}

// start begins a capture at the latest cut, or else at the end of the log, and lets it work.
func (r *rig) start() {
	options := r.options
	r.source.delivered = len(r.source.log)
	r.sink.next = cut{}
	if len(r.sink.cuts) > 0 {
		options.Resume = new(r.sink.checkpoint())
		options.Schemas = r.sink.schemas
		r.source.delivered, _ = strconv.Atoi(options.Resume.Position.Text)
	}
	ctx, cancel := context.WithCancel(r.Context())
	ended := make(chan error, 1)
	r.cancel, r.ended = cancel, ended
	go func() { ended <- reader.Run(ctx, options) }()
	r.work()
}

// wait moves the clock, and returns when capture has nothing more to do.
func (r *rig) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// work waits long enough for capture to do what it can and commit that.
func (r *rig) work() { r.wait(5 * interval) }

func (r *rig) running() bool { return len(r.ended) == 0 }

// result is the error of a capture that has ended by itself.
func (r *rig) result() error {
	r.Helper()
	if r.running() {
		r.Fatal("capture is still running")
	}
	r.cancel()
	err := <-r.ended
	r.ended = nil
	return err
}

func (r *rig) stop() {
	r.Helper()
	r.cancel()
	synctest.Wait()
	if err := r.result(); err != nil {
		r.Errorf("capture ended with %v", err)
	}
}

func (r *rig) takeRequests() ([]reader.Request, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := r.requests
	r.requests = nil
	return requests, nil
}

// request returns the checkpoint that was the latest when capture said that the request was done.
func (r *rig) request(request reader.Request) change.Checkpoint {
	acknowledged := make(chan change.Checkpoint, 1)
	request.Done = func() error {
		acknowledged <- r.sink.checkpoint()
		return nil
	}
	r.mu.Lock()
	r.requests = append(r.requests, request)
	r.mu.Unlock()
	r.work()
	if len(acknowledged) == 0 {
		r.Fatal("the request was not acknowledged")
	}
	return <-acknowledged
}

func (r *rig) expectEvents(table string, want ...change.EventKind) {
	r.Helper()
	var got []change.EventKind
	for _, e := range r.sink.events(table) {
		got = append(got, e.Kind)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the events of %s are %v, want %v", table, got, want)
	}
}

// expectEqual checks that the cuts add up to the source's table, and that nothing is owed to it.
func (r *rig) expectEqual(table string) {
	r.Helper()
	if got, want := r.sink.replica(table), r.source.table(table).rows; !maps.Equal(got, want) {
		r.Fatalf("the replica of %s is %v, want %v", table, got, want)
	}
	if p := r.sink.pending(table); p.Owed != "" || p.Backfill != nil || p.Stale != nil || p.Trouble != "" {
		r.Fatalf("%s is still pending: %+v", table, p)
	}
}

// startFollowing seeds tables of three rows, and waits for their first backfills.
func (r *rig) startFollowing(tables ...string) {
	r.Helper()
	for _, table := range tables {
		r.source.seed(table, 3)
	}
	r.start()
	for _, table := range tables {
		r.expectEvents(table, schema, begun, done)
	}
}

// startMidBackfill seeds a table t of six rows, and leaves its backfill waiting for the chunk of rows 3 and 4.
func (r *rig) startMidBackfill() (finish func()) {
	r.Helper()
	r.source.seed("t", 6)
	r.source.block(scanAfter("t", 2))
	r.start()
	r.expectEvents("t", schema, begun)
	return func() {
		r.source.unblock(scanAfter("t", 2))
		r.wait(time.Minute)
	}
}
