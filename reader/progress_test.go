package reader_test

import (
	"context"
	"reflect"
	"testing"

	"millrace/change"
	"millrace/reader"
)

// watchedSink shows a function each cut's schemas before it commits them.
type watchedSink struct {
	*fakeSink
	see func([]*change.Table)
}

func (s watchedSink) Cut(ctx context.Context, checkpoint change.Checkpoint, schemas []*change.Table) error {
	s.see(schemas)
	return s.fakeSink.Cut(ctx, checkpoint, schemas)
}

// Otherwise a command could refuse a table that has already been backfilled.
func TestTablesAreReportedBeforeTheirCut(t *testing.T) {
	withRig(t, func(r *rig) {
		var reported []*change.Table
		seen := 0
		r.options.Report = func(p reader.Progress) { reported = p.Schemas }
		r.options.Sink = watchedSink{r.sink, func(schemas []*change.Table) {
			if seen += len(schemas); len(schemas) > 0 && !reflect.DeepEqual(schemas, reported) {
				t.Errorf("the cut has %+v, and the latest report %+v", schemas, reported)
			}
		}}
		r.startFollowing("a")
		r.source.addColumn("a")
		r.wait(0)
		r.stop() // which cuts before the next pulse
		if seen != 2 {
			t.Errorf("the cuts had %d versions of the table, want 2", seen)
		}
	})
}
