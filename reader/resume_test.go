package reader_test

import (
	"testing"

	"millrace/change"
)

func TestResumeReadsOnlyTheChunksThatAreLeft(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startMidBackfill()
		r.stop()
		progress := r.sink.pending("t").Backfill
		if progress == nil || progress.Rows != 4 || len(progress.Chunks) != 1 {
			r.Fatalf("the checkpoint has %+v, want 4 rows read and one chunk left", progress)
		}
		r.source.transact(put("t", 1, 11), remove("t", 4))
		r.source.unblock(scanAfter("t", 2))
		r.start()

		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
		if first, last := r.source.callsTo(scanAfter("t", 0)), r.source.callsTo(scanAfter("t", 4)); first != 1 || last != 1 {
			r.Errorf("the finished chunks were read %d and %d times", first, last)
		}
	})
}

func TestResumeTakesANewSnapshotOfAKeylessTable(t *testing.T) {
	withRig(t, func(r *rig) {
		r.source.seedKeyless("t", 3)
		r.source.block(snapshot("t"))
		r.start()
		r.stop()
		r.source.unblock(snapshot("t"))
		r.start()

		r.expectEvents("t", schema, begun, begun, done)
		if rows := r.sink.records("t"); len(rows) != 3 {
			r.Errorf("the rows are %+v, want each once", rows)
		}
	})
}

func TestResumeKeepsAResyncThatIsOwed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		r.source.block(describe("t"))
		r.source.transactUnlogged(put("t", 1, 11))
		r.work()
		r.stop()
		r.source.unblock(describe("t"))
		r.start()

		r.expectEvents("t", schema, begun, done, begun, done)
		r.expectEqual("t")
	})
}

func TestGapInTheLogResyncsEveryTable(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("a", "b")
		r.stop()
		r.source.tables["a"].rows[1] = 11
		r.options.Gap = "the log was purged"
		r.start()

		for _, table := range []string{"a", "b"} {
			r.expectEvents(table, schema, begun, done, schema, begun, done)
			r.expectEqual(table)
		}
	})
}

func TestFailoverBeginsARunningBackfillAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.source.seed("finished", 1)
		r.startMidBackfill()
		r.stop()
		// The new server lacks a change that the first chunk had read.
		r.source.tables["t"].rows[1] = 9
		r.source.unblock(scanAfter("t", 2))
		r.options.Failover = true
		r.start()

		r.expectEvents("t", schema, begun, begun, done)
		r.expectEqual("t")
		r.expectEvents("finished", schema, begun, done)
	})
}

func TestExcludedTableIsResyncedWhenItIsIncludedAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("kept", "left")
		r.stop()
		everyTable := r.options.Selected
		r.options.Selected = func(name change.Name) bool { return name.Table == "kept" }
		r.start()
		r.source.transact(put("kept", 1, 11), put("left", 1, 11))
		r.work()
		r.stop()

		r.expectEvents("left", schema, begun, done, excluded)
		r.expectEqual("kept")
		if !r.sink.pending("left").Excluded || r.sink.replica("left")[1] != 10 {
			r.Fatalf("the excluded table is %+v, with the rows %v", r.sink.pending("left"), r.sink.replica("left"))
		}

		// That holds even where new tables get no backfill.
		r.options.Selected = everyTable
		r.options.Backfill.Automatic = false
		r.start()
		r.expectEvents("left", schema, begun, done, excluded, schema, begun, done)
		r.expectEqual("left")
		r.expectEvents("kept", schema, begun, done)
	})
}

func TestTableThatIsNotSelectedLeavesNoTrace(t *testing.T) {
	withRig(t, func(r *rig) {
		r.options.Selected = func(name change.Name) bool { return name.Table == "t" }
		r.source.seed("secret", 3)
		r.startFollowing("t")
		r.source.transact(put("secret", 1, 11))
		r.source.addColumn("secret")
		r.source.truncate("secret")
		r.work()

		r.expectEvents("secret")
		if len(r.sink.records("secret")) > 0 || len(r.sink.checkpoint().Pending) > 0 || r.source.callsTo(describe("secret")) > 0 {
			r.Error("the table was read or noted")
		}
	})
}
