package bigquery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	bq "cloud.google.com/go/bigquery"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"

	"millrace/change"
	"millrace/merger/warehouse"
)

const (
	uploadChunk = 8 << 20
	// slowestUpload, in bytes a second, tells a slow upload from one that is stuck.
	slowestUpload = 50_000
	// maxProbes is how many more loads may go into finding the parts that BigQuery refuses.
	maxProbes = 24
)

// scratchPrefix begins the names of a shard's scratch tables. The revision follows.
func (w *Warehouse) scratchPrefix(id warehouse.CommitID) string {
	return fmt.Sprintf("%sload_%s_%dof%d_", reservedPrefix, w.epoch(), id.Shard, id.Shards)
}

// load puts a segment's rows into scratch tables, and returns the parts that BigQuery refuses.
func (tx *tx) load(ctx context.Context, s *segment) (warehouse.RejectedParts, error) {
	refused := warehouse.RejectedParts{}
	for _, from := range []*spool{&s.rows, &s.large} {
		if len(from.pieces) == 0 {
			continue
		}
		table, err := tx.loadPieces(ctx, s, from, from.pieces)
		if invalid(err) && from == &s.rows {
			if _, failure := tx.loadPieces(ctx, s, from, nil); failure != nil { // so the rows are not at fault
				return nil, fmt.Errorf("load: %w", failure)
			}
		}
		if invalid(err) {
			probes := maxProbes
			if err = tx.isolate(ctx, s, from, from.pieces, err, &probes, refused); err == nil && len(refused) == 0 {
				err = errors.New("BigQuery refused a load, and then took each part of it")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("load: %w", err)
		}
		s.tables = append(s.tables, table)
	}
	return refused, nil
}

// invalid reports whether a load has run, and failed on its data.
func invalid(err error) bool {
	job, ok := errors.AsType[*bq.Error](err)
	return ok && job.Reason == "invalid"
}

// isolate halves the pieces of a load that has failed, since a load takes all or nothing.
func (tx *tx) isolate(ctx context.Context, s *segment, from *spool, pieces []piece, failure error, probes *int, refused warehouse.RejectedParts) error {
	if len(pieces) == 1 || *probes < 2 {
		job, _ := errors.AsType[*bq.Error](failure)
		for _, p := range pieces {
			refused[p.name] = fmt.Sprintf("BigQuery refuses to load it: %.300s", job.Message)
		}
		return nil
	}
	*probes -= 2
	for _, half := range [][]piece{pieces[:len(pieces)/2], pieces[len(pieces)/2:]} {
		_, err := tx.loadPieces(ctx, s, from, half)
		if invalid(err) {
			err = tx.isolate(ctx, s, from, half, err, probes, refused)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// loadPieces names both the table and the job after their contents, so a load that was made is not made again.
func (tx *tx) loadPieces(ctx context.Context, s *segment, from *spool, pieces []piece) (change.Name, error) {
	w, header := tx.w, s.container.Header
	contents := []string{s.source.Schema, s.source.Table, string(header)}
	for _, p := range pieces {
		contents = append(contents, string(p.sum.Sum(nil)))
	}
	name := fmt.Sprintf("%d_%s", tx.ID.Revision, digest(contents...))
	table := change.Name{Schema: w.Dataset, Table: w.scratchPrefix(tx.ID) + name}
	size := int64(len(header)) + from.section(pieces).Size()

	w.littered.Store(true)
	_, err := w.run(ctx, task{
		id: fmt.Sprintf("load_%dof%d_%s", tx.ID.Shard, tx.ID.Shards, name), load: true, timeout: time.Duration(size/slowestUpload) * time.Second,
		send: func(ctx context.Context, job bq.JobIDConfig) (*bq.Job, error) {
			source := bq.NewReaderSource(io.MultiReader(bytes.NewReader(header), from.section(pieces)))
			if source.SourceFormat = bq.Avro; from == &s.large {
				source = bq.NewReaderSource(from.section(pieces))
				source.SourceFormat, source.Schema = bq.JSON, s.loadSchema()
			}
			loader := w.table(table).LoaderFrom(source)
			loader.JobIDConfig, loader.Labels, loader.WriteDisposition = job, map[string]string{label: w.epoch()}, bq.WriteTruncate
			loader.UseAvroLogicalTypes = source.SourceFormat == bq.Avro
			loader.MediaOptions = []googleapi.MediaOption{googleapi.ChunkSize(int(min(size+1, uploadChunk)))}
			return loader.Run(ctx)
		},
		intact: func(ctx context.Context) (bool, error) {
			meta, err := w.lookUp(ctx, table)
			return meta != nil, err
		},
	})
	if err == nil {
		err = w.expire(ctx, table)
	}
	return table, err
}

// sweep removes the scratch tables of a shard's commits before one that has taken effect.
func (w *Warehouse) sweep(ctx context.Context, done *warehouse.Commit) error {
	var names []change.Name
	err := w.call(ctx, func(ctx context.Context) error {
		tables := w.client.Dataset(w.Dataset).Tables(ctx)
		for tables.PageInfo().MaxSize = 1000; ; {
			t, err := tables.Next()
			if errors.Is(err, iterator.Done) {
				return nil
			} else if err != nil {
				return err
			}
			rest, ours := strings.CutPrefix(t.TableID, w.scratchPrefix(done.ID))
			number, kind, _ := strings.Cut(rest, "_")
			if ours && done.KeepScratch && strings.HasPrefix(kind, movedMark) {
				w.littered.Store(true)
			} else if revision, err := strconv.ParseInt(number, 10, 64); ours && err == nil && revision < done.ID.Revision {
				names = append(names, change.Name{Schema: w.Dataset, Table: t.TableID})
			}
		}
	})
	if err != nil {
		return err
	}
	return each(ctx, w.loading, names, w.remove)
}
