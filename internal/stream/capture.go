package stream

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"millrace/change"
	"millrace/internal/config"
	"millrace/reader"
	"millrace/reader/mysql"
	"millrace/writer"
)

// capture is what one session of capture hands to the next.
type capture struct {
	*Stream
	connected bool
	retracted []change.Name
	looked    time.Time // for requests in the bucket
}

// session captures from the latest cut until it ends or fails.
func (c *capture) session(ctx context.Context, working func()) error {
	cfg := c.Config
	last, schemas, err := writer.Latest(ctx, c.bucket, cfg.Prefix, 0)
	if err != nil {
		return err
	}
	source, err := connect(ctx, cfg, last, c.Now)
	if c.connected && errors.Is(err, mysql.ErrUnreachable) { // then the address was right, and the server may come back
		return errors.Unwrap(err)
	} else if err != nil {
		return err
	}
	defer source.Close()
	for _, check := range source.Checks() {
		if err := check.Run(ctx); err != nil {
			return err
		}
	}

	o := reader.Options{
		Source: source, Stream: cfg.StreamName, Selected: selected(cfg), Interval: cfg.RotationInterval, Backfill: cfg.Backfill,
		UntilCaughtUp: c.UntilCaughtUp, Schemas: schemas, Retracted: c.retracted, Now: c.Now, Log: c.Log,
		Requests: func() ([]reader.Request, error) { return c.requests(ctx) },
	}
	if last == nil && !cfg.Backfill.Automatic {
		o.Survey, err = reader.TakeSurvey(ctx, source, o.Selected, source.Start)
	} else if last == nil {
		err = source.Start(ctx)
	} else {
		o.Resume = &last.Checkpoint
		o.Gap, err = source.Resume(ctx, last.Checkpoint.Position, c.AdoptSource && !c.connected)
		o.Failover = source.Position().Source != last.Checkpoint.Position.Source
		c.monitor.setCut(last.Number)
	}
	if err != nil {
		return err
	}
	c.connected = true
	if o.Gap != "" {
		c.Log.Warn(o.Gap + "; every table will be backfilled again, and its replica stays as it is until then")
	} else if o.Failover {
		c.Log.Info("the log continues on another server", "address", source.Address())
	}
	c.Log.Info("following the log", "source", cfg.Source.String(), "version", source.Version(), "position", source.Position().Text)

	c.looked = time.Time{}

	// Trouble is over once a cut commits, or the log has been read and there is nothing to commit.
	var committed atomic.Int64
	start := source.Position().AsOf
	if last != nil {
		committed.Store(last.Checkpoint.Clock.Sequence)
	}
	resumedAt := committed.Load()
	o.Report = func(p reader.Progress) {
		c.setProgress(p)
		if sequence := committed.Load(); sequence > resumedAt ||
			p.Checkpoint.Clock.Sequence == sequence && p.Checkpoint.Position.AsOf.After(start) {
			working()
		}
	}
	w := writer.New(writer.Options{
		Bucket: c.bucket, Publisher: c.Stream, Layout: cfg.Prefix, FileSize: cfg.FileSize, Codec: cfg.Codec, Now: c.Now, Log: c.Log,
		Committed: func(cut *change.Cut) {
			committed.Store(cut.Checkpoint.Clock.Sequence)
			c.monitor.setCut(cut.Number)
			c.Log.Debug("cut", "number", cut.Number, "files", len(cut.Files), "position", cut.Checkpoint.Position.Text)
		},
	}, last)
	o.Sink = w
	err = errors.Join(reader.Run(ctx, o), w.Close())

	if retraction, ok := errors.AsType[*reader.Retraction](err); ok {
		c.retracted = append(c.retracted, retraction.Tables...)
	} else {
		c.retracted = nil
	}
	return err
}

func selected(cfg *config.Config) func(change.Name) bool {
	return func(name change.Name) bool { return !mysql.SystemSchema(name.Schema) && cfg.Tables.Has(name) }
}
