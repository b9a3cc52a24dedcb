package reader_test

import (
	"testing"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

func backfillOf(table string) change.Request {
	return change.Request{Reason: "the operator asked", Tables: []change.Name{nameOf(table)}}
}

func TestRequestIsInACutBeforeItIsAcknowledged(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		checkpoint := r.request(reader.Request{Request: backfillOf("t")})
		if len(checkpoint.Pending) != 1 || checkpoint.Pending[0].Owed != "the operator asked" {
			r.Errorf("a crash would have lost the request: the checkpoint had %+v", checkpoint.Pending)
		}
		r.expectEvents("t", schema, begun, done, begun, done)
	})
}

func TestRestartGivesUpTheRunningBackfill(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.startMidBackfill()
		r.request(reader.Request{Request: change.Request{Reason: "the operator asked", Tables: []change.Name{nameOf("t")}, Restart: true}})
		finish()

		r.expectEvents("t", schema, begun, begun, done)
		r.expectEqual("t")
	})
}

func TestStoppedBackfillStaysOwedUntilItIsAskedFor(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.startMidBackfill()
		r.request(reader.Request{Request: change.Request{Reason: "the operator asked", Tables: []change.Name{nameOf("t")}, Stop: true}})
		finish()
		r.stop()
		r.start()
		r.source.transact(put("t", 1, 11))
		r.wait(time.Minute)

		r.expectEvents("t", schema, begun)
		if p := r.sink.pending("t"); !p.Held || p.Owed == "" || p.Backfill != nil {
			r.Fatalf("the checkpoint has %+v", p)
		}
		if r.sink.replica("t")[1] != 11 {
			r.Error("the table's changes were not captured meanwhile")
		}

		r.request(reader.Request{Request: change.Request{Reason: "the operator asked", Tables: []change.Name{nameOf("t")}, Restart: true}})
		r.expectEvents("t", schema, begun, begun, done)
		r.expectEqual("t")
	})
}

func TestStopDoesNothingToATableWithoutABackfill(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		r.request(reader.Request{Request: change.Request{Reason: "the operator asked", Tables: []change.Name{nameOf("t")}, Stop: true}})
		r.source.transactUnlogged(put("t", 1, 11))
		r.work()
		r.expectEqual("t")
	})
}

func TestBarrierPassesOnceEarlierChangesAreCommittedAndVisible(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		r.source.block(readLog)
		r.source.transact(put("t", 1, 11))
		r.request(reader.Request{Request: change.Request{Barrier: "b"}})
		if passed := r.sink.checkpoint().Passed; len(passed) > 0 {
			r.Fatalf("%v passed ahead of the log", passed)
		}

		r.source.block(settle)
		r.source.unblock(readLog)
		r.work()
		r.source.transact(put("t", 2, 22))
		r.work()
		if passed := r.sink.checkpoint().Passed; len(passed) > 0 {
			r.Fatalf("%v passed before queries saw the change", passed)
		}

		r.source.unblock(settle)
		r.work()
		rows := r.sink.records("t")
		want := change.Barrier{ID: "b", Sequence: rows[len(rows)-2].sequence}
		if passed := r.sink.checkpoint().Passed; len(passed) != 1 || passed[0] != want {
			r.Errorf("%v passed, want %v", passed, want)
		}
	})
}

func TestRequestedRowsAreReadAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.startFollowing("t")
		r.stop()
		table := r.source.tables["t"]
		table.rows[1] = 11
		delete(table.rows, 2)
		r.start()

		rows := change.Rows{Table: nameOf("t"), Columns: table.schema.KeyColumns()}
		for _, id := range []int{1, 2} {
			values := encodeRow(table.schema, id, 0).Values(table.schema.Columns, avro.Values{})
			rows.Keys = append(rows.Keys, values.Pack(nil, table.schema.Key))
		}
		r.request(reader.Request{Request: change.Request{Rows: []change.Rows{rows}}})

		r.expectEvents("t", schema, begun, done)
		r.expectEqual("t")
	})
}
