package reader

import (
	"context"
	"time"

	"millrace/change"
)

const (
	// minInspection is the least time between two routine inspections.
	minInspection = time.Second
	// inspectionShare is how many times its own length an inspection is followed by rest.
	inspectionShare = 50
	// maxInspections is how often one is repeated for the tables whose schemas changed while it was on its way.
	maxInspections = 3
)

// Inspector is a source whose log does not tell of all that happens to its tables.
type Inspector interface {
	// Inspect asks the catalog. Its findings are applied once the log has passed the time of asking. They hold for the
	// given schemas only, and report whether that was all. If it is routine, it may find nothing, and return nil, at little cost.
	Inspect(ctx context.Context, schemas []*change.Table, routine bool) (findings func(*Capture) (whole bool, _ error), _ error)
}

// inspection is the schedule of the routine ones.
type inspection struct {
	running, done bool
	next          time.Time
	trouble       string
	failures      int
}

// maxBlind is how many inspections in a row may fail. The capture then ends, so that its status says why.
const maxBlind = 10

// reach calls then once the capture knows of all that the source holds now. It ends the capture if it cannot ask.
func (c *Capture) reach(then func()) {
	c.inspect(maxInspections, false, func(_ time.Duration, err error) error {
		if err == nil {
			then()
		}
		return err
	})
}

// awaitsInspection reports whether a table that seems new could still turn out to have been renamed.
func (c *Capture) awaitsInspection() bool {
	_, ok := c.opts.Source.(Inspector)
	return ok && !c.inspection.done && len(c.Schemas()) > 0
}

func (c *Capture) inspectOften() {
	in := &c.inspection
	if _, ok := c.opts.Source.(Inspector); !ok || in.running || c.opts.UntilCaughtUp || time.Now().Before(in.next) {
		return
	}
	in.running = true
	c.inspect(1, true, func(took time.Duration, err error) error {
		in.running, in.next = false, time.Now().Add(max(minInspection, min(inspectionShare*took, time.Minute)))
		if err == nil {
			in.trouble, in.failures = "", 0
		} else if in.failures++; change.IsProblem(err) || in.failures >= maxBlind {
			return err
		} else if c.ctx.Err() == nil && in.trouble != err.Error() {
			in.trouble = err.Error()
			c.opts.Log.Warn("cannot look for changes in the source's catalog; trying again", "error", err)
		}
		return nil
	})
}

func (c *Capture) inspect(tries int, routine bool, done func(took time.Duration, err error) error) {
	schemas := c.Schemas()
	c.tasks.Go(func() {
		var findings func(*Capture) (bool, error)
		var head Head
		var err error
		began := time.Now()
		if source, ok := c.opts.Source.(Inspector); ok {
			findings, err = source.Inspect(c.ctx, schemas, routine)
		}
		took := time.Since(began)
		if err == nil && (findings != nil || !routine) {
			head, err = c.opts.Source.Head(c.ctx)
		}
		c.post(func() error {
			if err != nil {
				return done(took, err)
			}
			c.when(head.Point, func() error {
				if findings == nil {
					return done(took, nil)
				} else if whole, err := findings(c); err != nil {
					return err
				} else if whole || tries == 1 {
					c.inspection.done = true
					return done(took, nil)
				}
				c.inspect(tries-1, routine, done)
				return nil
			})
			return nil
		})
	})
}
