package stream

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"millrace/change"
	"millrace/internal/lease"
)

// holdersFile lists the names under which this data directory's last process may
// hold the lease. Whoever has the directory's lock knows that process to be dead.
const holdersFile = "holders.json"

// ErrElsewhere ends a run that was to catch up, and cannot capture.
var ErrElsewhere = errors.New("another Millrace captures this stream")

func (s *Stream) newLease() *lease.Lease {
	holder := rand.Text()
	host, _ := os.Hostname() // it is only shown
	return &lease.Lease{Bucket: s.bucket, Folder: s.Config.Prefix.Lease(), Note: func() lease.Note {
		return lease.Note{Holder: holder, Host: host, Term: s.Config.TakeoverAfter, Cut: s.monitor.latestCut()}
	}}
}

// leading is the tenure, or nil while the stream is not known to have one.
func (s *Stream) leading() *lease.Tenure {
	if t := s.tenure.Load(); t != nil && !t.Over() {
		return t
	}
	return nil
}

// resign gives up the lease, if the stream has it.
func (s *Stream) resign() {
	if t := s.tenure.Swap(nil); t != nil {
		t.Release()
	}
}

// mergesElsewhere reports whether the stream is a standby that leaves its warehouse to the one that captures.
func (s *Stream) mergesElsewhere() bool {
	return !s.Config.Warehouse.Embedded() && s.monitor.standingBy()
}

// lead returns a tenure, and stands by until there is one.
func (c *capture) lead(ctx context.Context, working func()) (*lease.Tenure, error) {
	if t := c.leading(); t != nil {
		return t, nil
	}
	if t := c.tenure.Swap(nil); t != nil {
		t.Release()
		c.Log.Warn("fenced: " + lease.ErrLost.Error())
	}
	if strings.HasPrefix(c.Config.Bucket, "s3://") { // not every such store can keep two writers apart
		if err := probe(ctx, c.Config, c.bucket); err != nil {
			return nil, err
		}
	}
	var dead []string
	if data, err := os.ReadFile(c.dir.Path(holdersFile)); err == nil {
		_ = json.Unmarshal(data, &dead) // without it the term is waited out
	}
	t, err := c.lease.Acquire(ctx, lease.Claim{
		Inherits: func(holder string) bool { return slices.Contains(dead, holder) },
		Taking: func(holder string) error {
			kept := slices.DeleteFunc(slices.Clone(dead), func(name string) bool { return name != holder })
			return writeJSON(c.dir.Path(holdersFile), append(kept, c.lease.Note().Holder))
		},
		Waiting: func(note lease.Note, alive bool) error {
			if alive && c.UntilCaughtUp {
				return &change.Problem{Cause: "cannot catch up while " + note.Host + " holds the lease", Err: ErrElsewhere, Fix: "stop that one, or add --only merge"}
			}
			if c.monitor.standBy(note) {
				c.Log.Info("standing by: another Millrace holds the lease; if it was killed, this one takes over once that expires", "host", note.Host)
			}
			// What would keep it from taking over is better known now.
			if !c.connected {
				source, err := c.open(ctx, nil)
				if err != nil {
					return err
				}
				source.Close()
			}
			c.stoodBy = true
			c.started()
			working()
			return c.dir.noteContinued()
		},
	})
	if err != nil {
		return nil, err
	}
	if c.monitor.lead() {
		c.Log.Info("taking over the stream")
	}
	c.tenure.Store(t)
	c.unfenced = t.Before.Holder != ""
	return t, nil
}

// merge runs the merger. A standby keeps its own DuckDB up to date, and leaves any other warehouse to the one that captures.
func (s *Stream) merge(ctx context.Context, captured <-chan struct{}, working func()) error {
	if !s.Config.Capture || s.Config.Warehouse.Embedded() {
		return s.merger.Run(ctx, captured, working)
	}
	for {
		if t := s.leading(); t != nil {
			during, stop := t.During(ctx)
			err := s.merger.Run(during, captured, working)
			if stop(); !t.Over() {
				return err
			}
		}
		// The other's merges make the ledger that this one has read an old one.
		if working(); s.monitor.standingBy() {
			s.merger.Forget()
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-captured:
			if s.leading() == nil {
				return nil
			}
		}
	}
}
