package reader_test

import "testing"

func TestAlterOfAFollowedTableNeedsNoBackfill(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		r.source.transact(put("t", 1, 11))
		r.source.addColumn("t")
		r.source.transact(put("t", 2, 22))
		r.work()

		r.expectEvents("t", schema, begun, done, altered)
		r.expectEqual("t")
		for _, c := range r.sink.committed() {
			if len(c.events) > 0 && c.events[0].Kind == altered && len(c.records) > 0 && c.records[0].sequence < c.events[0].Sequence {
				r.Errorf("the alteration's cut has an earlier row of its table: %+v", c.records[0])
			}
		}
	})
}

func TestAlterDuringABackfillStartsAnother(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.startMidBackfill()
		r.source.addColumn("t")
		r.source.transact(put("t", 3, 33))
		r.work()
		finish()

		r.expectEvents("t", schema, begun, schema, begun, done)
		r.expectEqual("t")
		if columns := r.sink.events("t")[2].Schema.Columns; len(columns) != 3 {
			r.Errorf("the second backfill has the columns %v", columns)
		}
	})
}

func TestTruncateEndsABackfill(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.startMidBackfill()
		r.source.truncate("t")
		r.source.transact(put("t", 9, 90))
		r.work()
		finish()

		r.expectEvents("t", schema, begun, truncated)
		r.expectEqual("t")
	})
}

func TestDropEndsABackfill(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.startMidBackfill()
		r.source.drop("t")
		r.work()
		finish()

		r.expectEvents("t", schema, begun, dropped)
		if pending := r.sink.checkpoint().Pending; len(pending) > 0 {
			r.Errorf("still pending: %+v", pending)
		}
	})
}

func TestDDLVoidsADescriptionOnItsWay(t *testing.T) {
	withRig(t, func(r *rig) {
		r.source.seed("t", 3)
		r.source.block(describe("t"))
		r.start()
		r.source.addColumn("t")
		r.work()
		r.source.unblock(describe("t"))
		r.work()

		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
		if columns := r.sink.events("t")[0].Schema.Columns; len(columns) != 3 {
			r.Errorf("the schema is from before the DDL: %v", columns)
		}
	})
}

func TestDescriptionHoldsOnlyFromTheEndOfTheLog(t *testing.T) {
	withRig(t, func(r *rig) {
		r.source.seed("t", 3)
		r.source.block(list)
		r.source.block(readLog)
		r.start()
		// The catalog has the new column, and the log has a row without it still to come.
		r.source.transact(put("t", 1, 11))
		r.source.addColumn("t")
		r.source.unblock(list)
		r.work()
		r.expectEvents("t")

		r.source.unblock(readLog)
		r.work()
		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
	})
}
