package reader_test

import (
	"testing"
	"time"

	"millrace/reader"
)

func TestFirstBackfillRanksWhereItBegan(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.startMidBackfill()
		// The chunk that is on its way has the old rows 3 and 4.
		r.source.transact(put("t", 3, 33), remove("t", 4), put("t", 7, 70))
		r.work()
		finish()

		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
		rank := r.sink.events("t")[1]
		if rank.Reason != reader.ReasonNew {
			r.Errorf("the backfill's reason is %q", rank.Reason)
		}
		for _, row := range r.sink.records("t") {
			if row.backfilled != (row.sequence == rank.Sequence) || row.sequence < rank.Sequence {
				r.Errorf("the backfill ranks at %d, and there is a row %+v", rank.Sequence, row)
			}
		}
	})
}

func TestNoChunkIsReadUntilTheRankIsVisible(t *testing.T) {
	withRig(t, func(r *rig) {
		r.source.seed("t", 3)
		r.source.block(describe("t"))
		r.start()
		r.source.block(settle)
		r.source.unblock(describe("t"))
		r.work()
		r.expectEvents("t", schema, begun)
		if r.source.callsTo(scanAfter("t", 0)) > 0 {
			r.Fatal("a chunk was read while transactions before the rank could still be invisible")
		}

		r.source.unblock(settle)
		r.work()
		r.expectEqual("t")
	})
}

func TestBackfillIsNotDoneUntilTheLogPassesItsLastRead(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.startMidBackfill()
		r.source.block(readLog)
		r.source.transact(put("t", 1, 11))
		finish()
		r.expectEvents("t", schema, begun)

		r.source.unblock(readLog)
		r.work()
		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
	})
}

func TestKeylessBackfillRanksAtItsSnapshot(t *testing.T) {
	withRig(t, func(r *rig) {
		r.source.seedKeyless("t", 2)
		r.source.block(describe("t"))
		r.start()
		r.source.block(settle)
		r.source.unblock(describe("t"))
		r.work()

		// The snapshot sees row 3 before the log has delivered it, and does not see row 4.
		r.source.block(readLog)
		r.source.transact(put("t", 3, 30))
		r.source.unblock(settle)
		r.work()
		r.source.transact(put("t", 4, 40))
		r.expectEvents("t", schema)
		r.source.unblock(readLog)
		r.work()

		r.expectEvents("t", schema, begun, done)
		rank := r.sink.events("t")[1].Sequence
		copies := 0
		for _, row := range r.sink.records("t") {
			if row.sequence >= rank {
				copies++
			}
		}
		if copies != 4 {
			r.Errorf("%d rows count towards the replica, want 4: %+v", copies, r.sink.records("t"))
		}
		r.expectEqual("t")
	})
}

func TestTableIsFollowedWithoutABackfill(t *testing.T) {
	withRig(t, func(r *rig) {
		r.options.Backfill.Automatic = false
		r.source.seed("t", 3)
		r.start()
		r.source.transact(put("t", 4, 40))
		r.work()

		r.expectEvents("t", schema, started)
		if rows := r.sink.records("t"); len(rows) != 1 || rows[0].id != 4 {
			r.Errorf("the rows are %+v, want only the new one", rows)
		}
	})
}

func TestResyncWaitsForTheRunningBackfill(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.startMidBackfill()
		r.source.transactUnlogged(put("t", 1, 11))
		r.work()
		if p := r.sink.pending("t"); p.Owed == "" || p.Backfill == nil {
			r.Fatalf("the checkpoint must have the running backfill and the next: %+v", p)
		}

		finish()
		r.expectEvents("t", schema, begun, done, begun, done)
		r.expectEqual("t")
	})
}

func TestTableRestsBetweenResyncs(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startMidBackfill()
		r.source.transactUnlogged(put("t", 1, 11))
		r.wait(time.Minute)
		r.source.unblock(scanAfter("t", 2))

		r.wait(time.Minute)
		r.expectEvents("t", schema, begun, done)
		r.wait(15 * time.Second)
		r.expectEvents("t", schema, begun, done, begun, done)
	})
}
