package reader_test

import (
	"errors"
	"testing"
	"time"

	"millrace/change"
)

func (r *rig) expectCuts(want int) {
	r.Helper()
	if got := len(r.sink.committed()); got != want {
		r.Fatalf("there are %d cuts, want %d", got, want)
	}
}

func TestNoCutInTheMiddleOfATransaction(t *testing.T) {
	errLost := errors.New("the connection is lost")
	for name, end := range map[string]func(*rig){
		"it commits": func(r *rig) {
			r.source.unblock(commit)
			r.work()
		},
		"capture is stopped": func(r *rig) {
			cuts := len(r.sink.committed())
			r.stop()
			r.expectCuts(cuts)
			r.source.unblock(commit)
			r.start()
		},
		"the log breaks off": func(r *rig) {
			cuts := len(r.sink.committed())
			r.source.fail(commit, errLost)
			r.source.unblock(commit)
			r.work()
			if err := r.result(); !errors.Is(err, errLost) {
				r.Fatalf("capture ended with %v", err)
			}
			r.expectCuts(cuts)
			r.source.fail(commit, nil)
			r.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.startFollowing("t")
				cuts := len(r.sink.committed())
				r.source.block(commit)
				r.source.transact(put("t", 1, 11), put("t", 2, 22))
				r.wait(2 * time.Minute)
				r.expectCuts(cuts)

				end(r)
				r.expectEqual("t")
				if rows := r.sink.records("t"); len(rows) != 5 {
					r.Errorf("want the three backfilled rows, and each change once: %+v", rows)
				}
			})
		})
	}
}

func TestStopCommitsWhatWasRead(t *testing.T) {
	withRig(t, func(r *rig) {
		r.options.Interval = time.Hour
		r.startFollowing("t")
		r.source.transact(put("t", 1, 11))
		r.work()
		r.stop()
		r.expectEqual("t")
	})
}

func TestPositionAloneIsCommittedOnceAMinute(t *testing.T) {
	withRig(t, func(r *rig) {
		r.options.Selected = func(name change.Name) bool { return name.Table == "t" }
		r.source.seed("other", 0)
		r.startFollowing("t")
		cuts := len(r.sink.committed())
		r.source.transact(put("other", 1, 10))
		r.wait(30 * time.Second)
		r.expectCuts(cuts)
		r.wait(30 * time.Second)
		r.expectCuts(cuts + 1)
		r.wait(5 * time.Minute)
		r.expectCuts(cuts + 1)
	})
}

func TestCutWaitsForStaleRows(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		cuts := len(r.sink.committed())
		r.source.block(settle)
		r.source.transact(put("t", 1, 11), partial(put("t", 2, 22)), partial(remove("t", 3)))
		r.wait(interval + interval/2)
		r.expectCuts(cuts)

		r.source.unblock(settle)
		r.work()
		r.expectCuts(cuts + 1)
		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
	})
}

func TestCutThatCannotWaitRecordsTheStaleRows(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		r.source.fail(fetch("t"), errTimeout)
		r.source.transact(put("t", 1, 11), partial(put("t", 2, 22)))
		r.work()
		if r.sink.replica("t")[1] != 11 || len(r.sink.pending("t").Stale) != 1 {
			r.Fatalf("the replica is %v, and the checkpoint has %+v", r.sink.replica("t"), r.sink.pending("t"))
		}

		r.stop()
		r.source.fail(fetch("t"), nil)
		r.start()
		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
	})
}

func TestWholeChangeSparesAStaleRowItsRead(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		r.source.transact(partial(put("t", 1, 11)), put("t", 1, 12))
		r.work()
		r.expectEqual("t")
		if reads := r.source.callsTo(fetch("t")); reads > 0 {
			r.Errorf("the source was asked %d times", reads)
		}
	})
}
