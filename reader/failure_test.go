package reader_test

import (
	"errors"
	"testing"
	"time"

	"millrace/change"
	"millrace/reader"
)

var errTimeout = errors.New("the query timed out")

func TestFailedStepIsRetriedAndOtherTablesGoOn(t *testing.T) {
	for _, failing := range []step{describe("t"), scanAfter("t", 2)} {
		t.Run(failing.action, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.source.seed("t", 6)
				r.source.fail(failing, errTimeout)
				r.startFollowing("other")
				r.source.transact(put("other", 1, 11))
				r.wait(5 * time.Minute)

				r.expectEqual("other")
				if p := r.sink.pending("t"); p.Trouble != errTimeout.Error() {
					r.Errorf("the checkpoint does not give the cause: %+v", p)
				}
				// The delay doubles up to 30 s.
				if tries := r.source.callsTo(failing); tries < 10 || tries > 30 {
					r.Errorf("it tried %d times in five minutes", tries)
				}

				r.source.fail(failing, nil)
				r.wait(time.Minute)
				r.expectEvents("t", schema, begun, done)
				r.expectEqual("t")
				if rows := r.sink.records("t"); len(rows) != 6 {
					r.Errorf("rows of a failed read were kept: %+v", rows)
				}
			})
		})
	}
}

func TestFailedListingIsRetried(t *testing.T) {
	withRig(t, func(r *rig) {
		r.source.seed("t", 3)
		r.source.fail(list, errTimeout)
		r.start()
		r.source.fail(list, nil)
		r.work()
		r.expectEqual("t")
	})
}

func TestChunkThatMeetsANewSchemaStartsAnotherBackfill(t *testing.T) {
	withRig(t, func(r *rig) {
		r.source.seed("t", 1)
		r.source.fail(scanAfter("t", 0), reader.ErrChanged)
		r.source.block(scanAfter("t", 0))
		r.start()
		r.source.block(describe("t"))
		r.source.unblock(scanAfter("t", 0))
		r.work()
		r.source.fail(scanAfter("t", 0), nil)
		r.source.unblock(describe("t"))
		r.work()

		r.expectEvents("t", schema, begun, schema, begun, done)
		r.expectEqual("t")
	})
}

func TestFailedCutEndsTheCaptureAndLosesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		errFull := errors.New("the disk is full")
		r.sink.fail(errFull)
		r.source.transact(put("t", 1, 11))
		r.work()
		if err := r.result(); !errors.Is(err, errFull) {
			r.Fatalf("capture ended with %v", err)
		}

		r.sink.fail(nil)
		r.start()
		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
	})
}

func TestUntilCaughtUpWaitsForBackfillsAndTheLog(t *testing.T) {
	withRig(t, func(r *rig) {
		r.options.UntilCaughtUp = true
		finish := r.startMidBackfill()
		if !r.running() {
			r.Fatal("it ended during a backfill")
		}
		finish()
		if err := r.result(); err != nil {
			r.Fatal(err)
		}
		r.expectEqual("t")

		r.source.transact(put("t", 1, 11))
		r.source.block(readLog)
		r.start()
		if !r.running() {
			r.Fatal("it ended before the end of the log")
		}
		r.source.unblock(readLog)
		r.work()
		if err := r.result(); err != nil {
			r.Fatal(err)
		}
		r.expectEqual("t")
	})
}

func TestUntilCaughtUpGivesUpOnATableThatKeepsFailing(t *testing.T) {
	for name, c := range map[string]struct {
		failure error
		within  time.Duration
	}{
		"a fault that may pass":       {errTimeout, time.Minute},
		"one that needs the operator": {&change.Problem{Cause: "access is denied", Fix: "grant it"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.options.UntilCaughtUp = true
				r.source.seed("t", 3)
				r.source.fail(describe("t"), c.failure)
				r.startFollowing("other")
				r.wait(c.within)

				var incomplete *reader.Incomplete
				if err := r.result(); !errors.As(err, &incomplete) {
					r.Fatalf("capture ended with %v", err)
				}
				r.expectEqual("other")
				if p := r.sink.pending("t"); p.Owed == "" || p.Trouble == "" {
					r.Errorf("the checkpoint has %+v", p)
				}
			})
		})
	}
}
