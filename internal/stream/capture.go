package stream

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"millrace/change"
	"millrace/internal/lease"
	"millrace/reader"
	"millrace/writer"
)

// capture is what one session of capture hands to the next.
type capture struct {
	*Stream
	connected bool
	retracted []change.Name
	looked    time.Time // for requests in the bucket
	// followed is true once the log has been, and unfenced while the lease's last holder may still commit a cut.
	followed, unfenced bool
	stoodBy            bool
}

func (c *capture) record() record {
	return record{worked: c.followed || c.stoodBy, reached: c.connected || c.monitor.latestCut() > 0 && c.dir.mayHaveReached(c.Config.Source)}
}

// turn is one session, within a tenure of the lease.
func (c *capture) turn(ctx context.Context, working func()) error {
	for {
		tenure, err := c.lead(ctx, working)
		if err != nil {
			return err
		}
		during, stop := tenure.During(ctx)
		err = c.session(during, tenure, working)
		if stop(); !tenure.Over() {
			return err
		} else if ctx.Err() != nil {
			return nil
		}
	}
}

// open connects to the source and checks it.
func (c *capture) open(ctx context.Context, last *change.Cut) (reader.Server, error) {
	own, err := claimOf(ctx, c.Config, c.bucket, true)
	if err != nil {
		return nil, err
	}
	own.log, own.waiting = c.Log, c.waitFor
	source, err := connect(ctx, c.Config, own, last, c.Now)
	if err != nil {
		return nil, err
	}
	if !c.connected && !c.Borrowed {
		c.dir.noteReached(c.Config.Source)
	}
	c.connected = true
	for _, check := range source.Checks() {
		if err := check.Run(ctx); err != nil {
			source.Close()
			return nil, err
		}
	}
	return source, nil
}

// waitFor shows what capture waits for, or that it no longer does.
func (c *capture) waitFor(what string) {
	if c.monitor.setWait(what) && what != "" {
		c.Log.Warn("waiting: " + what)
	}
}

func (c *capture) newWriter(last *change.Cut, tenure *lease.Tenure, committed func(*change.Cut)) *writer.Writer {
	cfg := c.Config
	return writer.New(writer.Options{
		Bucket: c.bucket, Publisher: c.publisher, Layout: cfg.Prefix, FileSize: cfg.FileSize, Codec: cfg.Codec, SchemaFiles: cfg.SchemaFiles,
		Placeholders: cfg.Placeholders && cfg.Google.Bucket != "", Now: c.Now, Log: c.Log, Fence: tenure.Check,
		Committed: func(cut *change.Cut) {
			committed(cut)
			c.journal.add(c.dir, cut)
			if c.monitor.setCut(cut); cut.Number == 1 {
				_ = c.dir.noteBegun(cfg) // the next session tries again
			}
			c.Log.Debug("cut", "number", cut.Number, "files", len(cut.Files), "position", cut.Checkpoint.Position.Text)
		},
	}, last)
}

// latest returns the cut to resume from. After a takeover it makes an empty one, whose
// number is then lost to a holder that was frozen between its look at the lease and its commit.
func (c *capture) latest(ctx context.Context, tenure *lease.Tenure) (last *change.Cut, schemas []*change.Table, err error) {
	last, schemas, err = writer.Latest(ctx, c.bucket, c.Config.Prefix, max(tenure.Before.Cut, c.monitor.latestCut()))
	if last != nil {
		c.monitor.setCut(last)
		err = c.dir.noteBegun(c.Config)
	} else if err == nil && (c.dir.hasBegun(c.Config) || c.monitor.latestCut() > 0) {
		err = &change.Problem{
			Cause: "the bucket no longer has the cuts of this stream under " + string(c.Config.Prefix),
			Fix:   "restore them, or begin again with a new data directory and warehouse",
		}
	}
	if err == nil && last != nil && c.unfenced {
		w := c.newWriter(last, tenure, func(cut *change.Cut) { last = cut })
		err = errors.Join(w.Cut(ctx, last.Checkpoint, nil), w.Close())
	}
	c.unfenced = c.unfenced && err != nil
	return last, schemas, err
}

// session captures from the latest cut until it ends or fails.
func (c *capture) session(ctx context.Context, tenure *lease.Tenure, working func()) (err error) {
	cfg, reading := c.Config, false
	defer func() {
		// A stop closes the source's sockets under whatever uses them. Until the log is read, that loses nothing.
		if err != nil && !reading && ctx.Err() != nil {
			err = ctx.Err()
		}
	}()
	last, schemas, err := c.latest(ctx, tenure)
	if err != nil {
		return err
	}
	c.journal.resume(last, schemas)
	source, err := c.open(ctx, last)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := c.moveRequests(ctx); err != nil {
		return err
	}

	o := reader.Options{
		Source: source, Stream: cfg.StreamName, Selected: selected(cfg), Privacy: cfg.Privacy(), Interval: cfg.RotationInterval, Backfill: cfg.Backfill,
		Filters: filters(cfg), Carried: carried(cfg), TrueTimes: trueTimes(cfg), Copies: !cfg.OwnBucket,
		UntilCaughtUp: c.UntilCaughtUp, Schemas: schemas, Retracted: c.retracted, Now: c.Now, Log: c.Log,
		Requests: func() ([]reader.Request, error) { return c.requests(ctx) },
	}
	o.Backfill.Workers = min(o.Backfill.Workers, source.MaxWorkers())
	keeper, _ := source.(reader.Keeper)
	if err := c.checkPrivateColumns(ctx, source, last == nil); err != nil {
		return err
	}
	if o.Filters != nil && !c.followed {
		if err := checkFilters(ctx, cfg, source, last, c.Log); err != nil {
			return err
		}
	}
	if seeker, ok := source.(reader.Seeker); ok && last == nil && cfg.StartPosition != "" {
		if o.Survey, err = reader.TakeSurvey(ctx, source, o.Selected, source.Start); err == nil {
			o.Survey.Backfill = cfg.Given("backfill")
			err = seeker.StartAt(ctx, cfg.StartPosition, &o.Survey)
		}
	} else if last == nil && (!cfg.Backfill.Automatic || cfg.Backfill.Except != nil) {
		o.Survey, err = reader.TakeSurvey(ctx, source, func(name change.Name) bool { return o.Selected(name) && !cfg.Backfill.Covers(name) }, source.Start)
	} else if last == nil {
		err = source.Start(ctx)
	} else {
		o.Resume = &last.Checkpoint
		o.Gap, err = source.Resume(ctx, last.Checkpoint.Position, c.AdoptSource)
		o.Failover = source.Position().Source != last.Checkpoint.Position.Source || keeper != nil && keeper.Promoted()
	}
	if err == nil {
		err = c.dir.noteContinued()
	}
	if err != nil {
		return err
	}
	c.followed, c.AdoptSource = true, false
	c.started()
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
	w := c.newWriter(last, tenure, func(cut *change.Cut) {
		committed.Store(cut.Checkpoint.Clock.Sequence)
		if keeper != nil {
			keeper.Confirm(cut.Checkpoint.Position)
		}
	})
	o.Sink, reading = w, true
	err = errors.Join(reader.Run(ctx, o), w.Close())
	if keeper != nil && ctx.Err() != nil && !tenure.Over() && keeper.Unbounded() != "" {
		c.Log.Warn(keeper.Unbounded())
	}
	if retraction, ok := errors.AsType[*reader.Retraction](err); ok {
		c.retracted = append(c.retracted, retraction.Tables...)
	} else {
		c.retracted = nil
	}
	return err
}
