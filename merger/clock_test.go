package merger_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"millrace/change"
	"millrace/merger"
)

// misstep is how wrong a clock is before it is set right.
const misstep = 3650 * day

func drainWithin(ctx context.Context, m *merger.Merger, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return m.Drain(ctx)
}

func TestClockSetBackAddsNoWait(t *testing.T) {
	r := newBigQueryEvenIfShort(t)
	a := pair("a", change.Int32, 0)
	r.start(a)
	running := r.merger()
	for k, m := range []*merger.Merger{running, running, r.merger()} {
		r.log(a, change.Insert, k, k)
		r.cut()
		must(t, drainWithin(t.Context(), m, 2*time.Minute))
		if r.now = r.now.Add(-day); m.Ledger().Allowed(r.now).After(r.now) {
			t.Errorf("status would show a wait until %v", m.Ledger().Allowed(r.now))
		}
	}
	r.expect("SELECT k FROM replica.a", "0 1 2")
}

func TestClockSetBackKeepsTheWaitThatIsOwed(t *testing.T) {
	r := newBigQuery(t)
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	r.big.Daily.Loads = 1
	r.drain()
	r.now = r.now.Add(-misstep)
	r.log(a, change.Insert, 2, 2)
	r.cut()
	m := r.merger()
	if err := drainWithin(t.Context(), m, 3*time.Second); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a day's loads spent, the merge gave %v", err)
	}
	r.now = r.now.Add(day)
	// The batch spends the next day's loads, so the look after it waits again.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if l := m.Ledger(); l != nil && l.Cut == 2 {
				cancel()
			}
		}
	}()
	if err := m.Drain(ctx); errors.Is(err, context.DeadlineExceeded) {
		t.Error("a day later, the merge still waits")
	}
	r.expect("SELECT k FROM replica.a", "1 2")
}

func TestClockSetBackDoesNotPutOffALetter(t *testing.T) {
	r := newDuckDB(t)
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	path := filepath.Join(r.dir, "bucket", r.last.Files[0].Name)
	must(t, os.Rename(path, path+".away"))
	r.letters(a, 1)
	must(t, os.Rename(path+".away", path))
	r.now = r.now.Add(-misstep)
	r.letters(a, 0)
	r.expect("SELECT k FROM replica.a", "1")
}

func TestRetentionOutlastsAWrongClock(t *testing.T) {
	for name, wrong := range map[string]time.Duration{"fast": misstep, "slow": -misstep} {
		t.Run(name, func(t *testing.T) {
			r := newDuckDB(t)
			a := pair("a", change.Int32, 0)
			r.options.KeepStaging = 7 * day
			r.start(a)
			r.log(a, change.Insert, 1, 1)
			r.asOf = r.now
			r.cut()
			if wrong < 0 { // the merge itself was on time
				r.drain()
			}
			r.now = r.now.Add(wrong)
			r.drain()
			r.now = r.now.Add(-wrong)
			r.drain()
			r.expect("SELECT k FROM staging.a", "1")
			r.now = r.now.Add(r.options.KeepStaging)
			r.drain()
			r.expect("SELECT k FROM staging.a", "")
		})
	}
}
