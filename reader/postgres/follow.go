package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

const (
	keepaliveSize = 18
	// dataHeader is what precedes a message of pgoutput's: a letter, two LSNs and a time.
	dataHeader = 25
	// maxHeld is how much of a transaction is looked through for DDL before any of it is written.
	maxHeld = 1 << 20
)

var errBadMessage = errors.New("the source sent a message that cannot be read")

// follower turns one connection's messages into calls on a capture.
type follower struct {
	*Source
	ctx     context.Context
	capture *reader.Capture

	// open is true within a transaction, and holding while its messages wait in held.
	open, holding bool
	held          []byte
	stamp         change.Stamp
	// turn changes whenever a relation's rows need a new output.
	turn int
	// quiet is true if no transaction has come since the last keepalive.
	quiet bool

	relations map[uint32]*relation
	// announced is the latest that was described, if no change has come since.
	announced *relation
	taken     []*pin
	old, new  []cell
	out       output
}

// Follow implements reader.Log.
func (s *Source) Follow(ctx context.Context, c *reader.Capture) (err error) {
	if s.broken {
		if err := s.mend(ctx); err != nil {
			return err
		}
	}
	if err := s.noteHome(ctx); err != nil {
		return err
	}
	s.capturing.Store(true)
	s.following.Store(true)
	var guarding sync.WaitGroup
	defer guarding.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	guarding.Go(func() { stop(s.guard(ctx, s.tap.Load())) })
	if s.wal, err = s.openWAL(ctx); err != nil {
		return s.logError(ctx, err)
	}
	defer close(s.wal.unwanted)
	f := &follower{Source: s, ctx: ctx, capture: c, relations: map[uint32]*relation{}, quiet: true}
	for err = f.boundary(); err == nil; {
		select {
		case batch, ok := <-s.wal.full:
			if !ok {
				return s.logError(ctx, s.wal.err)
			}
			err = each(batch, f.receive)
			s.wal.free <- batch
		case <-c.Wake():
			err = f.boundary()
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

func (s *Source) logError(ctx context.Context, err error) error {
	if code(err) == codeNoSuchThing { // if either is gone, the next run finds a gap
		if gap, failure := s.findGap(ctx, &s.position); gap == "" && failure == nil {
			return errSlotTooOld(&s.position.tap)
		}
	} else if code(err) == codeUnconvertible || code(err) == "22021" {
		return &change.Problem{
			Cause: "the log has text that the server cannot turn into UTF-8",
			Fix:   "run GRANT USAGE ON LANGUAGE plpgsql TO " + quoteName(s.cfg.User) + "; so that Millrace can convert it. Or correct that value, and run SELECT pg_drop_replication_slot(" + quoteText(s.position.Slot) + "); Millrace then recreates the slot, and backfills",
		}
	}
	return fmt.Errorf("read the log after %s: %w", pglogrepl.LSN(s.position.LSN), err)
}

// each goes through messages that follow their lengths.
func each(batch []byte, take func(message []byte) error) error {
	for len(batch) > 0 {
		end := 4 + int(binary.LittleEndian.Uint32(batch))
		if err := take(batch[4:end]); err != nil {
			return err
		}
		batch = batch[end:]
	}
	return nil
}

// boundary lets the capture act, if the log is between transactions.
func (f *follower) boundary() error {
	if f.open {
		return nil
	} else if len(f.pins)+len(f.taken) > 0 {
		f.tend()
	}
	f.turn++
	return f.capture.Boundary(pointOf(f.position.LSN))
}

func (f *follower) receive(m []byte) error {
	switch {
	case m[0] == skipped:
		for _, name := range f.capture.Names() {
			f.capture.Resync(name, "the source has left out changes from before its publication")
		}
		return nil
	case m[0] == pglogrepl.PrimaryKeepaliveMessageByteID && len(m) == keepaliveSize:
		return f.keepalive(binary.BigEndian.Uint64(m[1:]))
	case m[0] != pglogrepl.XLogDataByteID || len(m) <= dataHeader:
		return errBadMessage
	}
	kind := pglogrepl.MessageType(m[dataHeader])
	if kind == pglogrepl.MessageTypeBegin {
		return f.begin(m[dataHeader+1:])
	} else if !f.open {
		return errBadMessage
	} else if f.holding && kind != pglogrepl.MessageTypeCommit && len(f.held)+len(m) < maxHeld {
		f.held = append(binary.LittleEndian.AppendUint32(f.held, uint32(len(m))), m...)
		return f.foresee(m[dataHeader:])
	} else if f.holding {
		f.holding = false
		if err := each(f.held, f.apply); err != nil {
			return err
		}
	}
	return f.apply(m)
}

// keepalive says that all transactions before a place have been sent, though they may have had nothing for this stream.
func (f *follower) keepalive(lsn uint64) error {
	if f.open {
		return nil
	} else if f.quiet && lsn >= f.position.LSN {
		f.position.asOf = f.now()
	}
	f.position.LSN, f.quiet = max(f.position.LSN, lsn), true
	return f.boundary()
}

func (f *follower) begin(body []byte) error {
	if len(body) < 20 || f.open {
		return errBadMessage
	}
	committed, xid := time.UnixMicro(int64(binary.BigEndian.Uint64(body[8:]))+epochDay*microsPerDay), binary.BigEndian.Uint32(body[16:])
	if len(f.taken) > 0 && f.rank(func(p *pin) bool { return !p.sees(xid) }) {
		if err := f.capture.Boundary(pointOf(f.position.LSN)); err != nil {
			return err
		}
	}
	if !f.server.standby { // which sends only what it has replayed
		f.flight.add(xid)
	}
	f.stamp = change.Stamp{Second: committed.Unix(), Millis: committed.UnixMilli() % 1000, Transaction: int64(xid)}
	f.open, f.holding, f.held, f.quiet = true, true, avro.Recycle(f.held), false
	f.turn++
	return nil
}

// apply takes a message of the current transaction.
func (f *follower) apply(m []byte) error {
	f.stamp.Position = int64(binary.BigEndian.Uint64(m[1:]))
	switch kind, body := pglogrepl.MessageType(m[dataHeader]), m[dataHeader+1:]; kind {
	case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete:
		return f.change(kind, body)
	case pglogrepl.MessageTypeCommit:
		if len(body) < 17 {
			return errBadMessage
		}
		f.position.LSN, f.open = max(f.position.LSN, binary.BigEndian.Uint64(body[9:])), false
		if at := f.committed(); at.After(f.position.asOf) {
			f.position.asOf = at
		}
		return f.boundary()
	case pglogrepl.MessageTypeRelation:
		r, err := parseRelation(body, f.encoding)
		if err == nil {
			f.relations[r.RelationID], f.announced = r, r
		}
		return err
	case pglogrepl.MessageTypeTruncate:
		return f.truncate(body)
	case pglogrepl.MessageTypeType, pglogrepl.MessageTypeOrigin:
		return nil
	}
	return errBadMessage
}

// committed is the time of the current transaction.
func (f *follower) committed() time.Time { return time.UnixMilli(f.stamp.Second*1000 + f.stamp.Millis) }

func (f *follower) because(reason string) string {
	return fmt.Sprintf("%s, at %s", reason, pglogrepl.LSN(f.position.LSN))
}
