package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/change"
)

// ownPrefix begins the names that a stream chooses.
const ownPrefix = "millrace_"

// slot is a row of pg_replication_slots.
type slot struct {
	Plugin, Database string
	// Confirmed is 0 while it is being made.
	Confirmed uint64
	Retained  int64
	Process   int
	Lost      bool
}

// slot is nil if there is none of that name.
func (s *Source) slot(ctx context.Context, name string) (*slot, error) {
	found, err := objects[slot](ctx, s, `SELECT json_build_object('plugin', plugin, 'database', database, 'confirmed', confirmed_flush_lsn - '0/0',
		'retained', `+endOfLog+` - restart_lsn, 'process', active_pid, 'lost', wal_status = 'lost' OR to_json(s) ->> 'invalidation_reason' IS NOT NULL)
		FROM pg_replication_slots s WHERE slot_name = `+quoteText(name))
	if len(found) == 0 {
		return nil, err
	} else if found[0].Plugin != "pgoutput" || found[0].Database != s.cfg.Database {
		return nil, &change.Problem{Cause: "the slot " + name + " is not one of pgoutput's in the database " + s.cfg.Database, Fix: "give replication_slot another name, or leave it out"}
	}
	return found[0], nil
}

func (s *slot) inUse(name string) error {
	return fmt.Errorf("the source's process %d is using the slot %s", s.Process, name)
}

// dropSlot waits a moment for the process of a connection that has just ended.
func (s *Source) dropSlot(ctx context.Context, name string) (err error) {
	for range 30 {
		if _, err = s.query(ctx, "SELECT pg_drop_replication_slot("+quoteText(name)+")"); code(err) != codeInUse {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}

// plan is the tap that a new stream would have.
func (s *Source) plan(ctx context.Context) (tap, error) {
	own := ownPrefix + s.cfg.Claim
	rows, err := s.query(ctx, fmt.Sprintf("SELECT max(pubname) FROM pg_publication WHERE pubname IN (%s, '%s')", quoteText(own), commonPublication))
	if err != nil {
		return tap{}, err
	}
	return tap{Slot: cmp.Or(s.cfg.Slot, own), Publication: cmp.Or(s.cfg.Publication, rows[0][0], own), Owned: s.cfg.Slot == ""}, nil
}

// Start implements reader.Server. A slot that is there already is read from where it stands.
// Called again, it keeps that place, and notes that the schemas are of now.
func (s *Source) Start(ctx context.Context) error {
	if s.capturing.Load() {
		head, err := s.Head(ctx)
		s.position.Blind = head.Offset
		return err
	}
	t, err := s.plan(ctx)
	if err != nil {
		return err
	}
	return s.attach(ctx, t, false)
}

// attach makes what is missing, the publication first: a slot cannot be read from before that.
// If anew, it replaces a slot that is sound too.
func (s *Source) attach(ctx context.Context, t tap, anew bool) (err error) {
	stopWatching := s.watchBlockers(ctx)
	defer func() {
		if blockers := stopWatching(); errors.Is(err, errSlotBlocked) && blockers != "" {
			err = fmt.Errorf("%w, such as %s", err, blockers)
		}
	}()
	if err := s.takeBack(ctx, &t); err != nil {
		return err
	}
	found, err := s.slot(ctx, t.Slot)
	if err != nil {
		return err
	} else if found != nil && found.Process != 0 {
		return found.inUse(t.Slot)
	}
	p, err := s.publication(ctx, &t, 0)
	if err != nil {
		return err
	}
	owned, err := s.owns(ctx, &t)
	if err != nil {
		return err
	}
	if found != nil && (anew || found.Lost || p.OID == 0 && owned) {
		if found, err = nil, s.dropSlot(ctx, t.Slot); err != nil {
			return err
		}
	} else if found != nil && p.OID == 0 {
		return errSlotTooOld(&t)
	}
	if t.PublicationID, err = s.publish(ctx, &t, p, found == nil); err != nil {
		return err
	}
	if found == nil {
		if p, err = s.publication(ctx, &t, 0); err == nil {
			t.InsertsID, err = s.publishInserts(ctx, &t, p)
		}
		if err != nil {
			return err
		}
	}
	rows, err := s.query(ctx, "SELECT max(c.oid::int8), "+endOfLog+" - '0/0' "+fromTables)
	if err != nil {
		return err
	}
	at := position{Timeline: s.server.timeline, tap: t, Newest: uint32(number(rows[0][0])), asOf: s.now()}
	if found != nil {
		at.LSN, at.Blind = found.Confirmed, uint64(number(rows[0][1]))
	} else if at.LSN, err = s.createSlot(ctx, &t); err != nil {
		return err
	} else {
		s.noteSettled(p)
	}
	s.position, s.broken = at, false
	s.tap.Store(&t)
	s.capturing.Store(true)
	return nil
}

// owns reports whether the stream has made its slot.
func (s *Source) owns(ctx context.Context, t *tap) (bool, error) {
	if t.Owned {
		return true, nil
	}
	return s.cfg.Notes.Has(ctx, t.Slot)
}

// createSlot waits for the transactions that are open. So queries see all that precedes the slot.
func (s *Source) createSlot(ctx context.Context, t *tap) (lsn uint64, err error) {
	name := t.Slot
	if !t.Owned {
		if err := s.cfg.Notes.Add(ctx, name); err != nil {
			return 0, err
		}
	}
	arguments := quoteText(name) + ", 'pgoutput'"
	if s.server.syncsSlots() {
		arguments += ", failover => true"
	} else if s.server.standby {
		defer time.AfterFunc(blockerLook, func() {
			s.cfg.Waiting("a standby makes a slot once its primary has logged which transactions run; SELECT pg_log_standby_snapshot(); there does that at once")
		}).Stop()
	}
	rows, err := s.queryLocking(ctx, "SET LOCAL lock_timeout = '30s'; SELECT lsn - '0/0' FROM pg_create_logical_replication_slot("+arguments+")")
	if code(err) != "" && !t.Owned { // it is surely not there
		if err := s.cfg.Notes.Remove(ctx, name); err != nil {
			return 0, err
		}
	}
	switch {
	case code(err) == codeNoRoom:
		return 0, s.server.errNoSlots()
	case code(err) == codeLocked:
		return 0, errSlotBlocked
	case err != nil:
		return 0, err
	}
	return uint64(number(rows[0][0])), nil
}

var errSlotBlocked = errors.New("the replication slot can be made only when the transactions that are open on the source have ended")

func (v *server) errNoSlots() error {
	return &change.Problem{Cause: "the source has no free replication slot", Fix: "drop one that pg_replication_slots shows to be unused, or " + v.host.set("max_replication_slots", "20")}
}

func errSlotTooOld(t *tap) error {
	return &change.Problem{
		Cause: fmt.Sprintf("the slot %s is older than the publication %s, so the server cannot read it", t.Slot, t.Publication),
		Fix:   "run SELECT pg_drop_replication_slot(" + quoteText(t.Slot) + "); Millrace then recreates it, and backfills",
	}
}

// Resume implements reader.Server. Follow mends the gap.
func (s *Source) Resume(ctx context.Context, at change.Position, adopt bool) (gap string, err error) {
	p := positionOf(at)
	if moved := s.server.standby && p.Timeline != ""; at.Source == s.server.identity && moved && !adopt {
		return "", &change.Problem{
			Cause: s.address + " is a standby, and the stream was read from a primary", Outage: true,
			Fix: "promote it, or give the primary; or run millrace detach against the primary, and then run once with --adopt-source, which backfills every table",
		}
	} else if at.Source == s.server.identity && !moved {
		if gap, err = s.findGap(ctx, &p); gap == "" && err == nil {
			s.promoted, p.Timeline = p.Timeline != s.server.timeline, s.server.timeline
		}
	} else if gap, p = "the stream has adopted another server", (position{}); adopt {
		p.tap, err = s.plan(ctx)
	} else {
		return "", &change.Problem{
			Cause: fmt.Sprintf("the source is a different server: it is %s, and the stream was read from %s", s.server.identity, at.Source),
			Fix:   "correct the source; or run once with --adopt-source, which replaces the replica's contents with this one's",
		}
	}
	if s.position, s.broken = p, gap != ""; gap == "" {
		s.flight.add(p.Unsettled...)
		s.confirmed.Store(p.LSN)
	}
	s.tap.Store(&p.tap)
	return gap, err
}

func (s *Source) findGap(ctx context.Context, p *position) (string, error) {
	if cmp.Or(s.cfg.Slot, p.Slot) != p.Slot || cmp.Or(s.cfg.Publication, p.Publication) != p.Publication {
		return "the settings name another slot or publication", nil
	}
	found, err := s.slot(ctx, p.Slot)
	if err != nil {
		return "", err
	}
	publication, err := s.publication(ctx, &p.tap, 0)
	if err != nil {
		return "", err
	}
	rows, err := s.query(ctx, "SELECT "+endOfLog+" - '0/0'")
	if err != nil {
		return "", err
	}
	continues, err := s.continues(ctx, p)
	switch {
	case err != nil:
		return "", err
	case found == nil:
		return "the slot " + p.Slot + " is gone", nil
	case found.Lost:
		return "the server has invalidated the slot " + p.Slot, nil
	case !continues || p.LSN > uint64(number(rows[0][0])):
		return "the server has been promoted or restored, and lacks some of what was delivered", nil
	case publication.OID != p.PublicationID:
		return "the publication " + p.Publication + " was dropped", nil
	case p.InsertsID != 0 && publication.inserts == nil:
		return "the publication " + p.inserts() + " was dropped or altered", nil
	case found.Confirmed > p.LSN || found.Confirmed == 0:
		return "the slot " + p.Slot + " is past the latest cut", nil
	}
	return "", nil
}

// mend attaches anew after a gap. A slot of the user's is replaced only if it cannot be read.
func (s *Source) mend(ctx context.Context) error {
	was := s.position.tap
	t := tap{Slot: cmp.Or(s.cfg.Slot, was.Slot), Publication: cmp.Or(s.cfg.Publication, was.Publication)}
	p, err := s.publication(ctx, &t, 0)
	if err != nil {
		return err
	} else if t.Slot != was.Slot || t.Publication != was.Publication {
		if _, err := s.detach(ctx, &was); err != nil {
			return err
		}
	}
	if t.Slot == was.Slot {
		t.Owned, t.PublicationID = was.Owned, was.PublicationID
	}
	owned, err := s.owns(ctx, &t)
	if err != nil {
		return err
	}
	return s.attach(ctx, t, owned || t.Publication == was.Publication && t.PublicationID != 0 && p.OID != t.PublicationID)
}

// tapAt is the stream's, whether or not it has a cut.
func (s *Source) tapAt(ctx context.Context, at change.Position) (tap, error) {
	if at.Source == "" {
		return s.plan(ctx)
	} else if at.Source != s.server.identity {
		return tap{}, &change.Problem{Cause: "the stream was read from " + at.Source + ", and this is " + s.server.identity, Fix: "give the source that capture had"}
	}
	return positionOf(at).tap, nil
}

// Detach implements reader.Keeper.
func (s *Source) Detach(ctx context.Context, at change.Position) ([]string, error) {
	t, err := s.tapAt(ctx, at)
	if err != nil {
		return nil, err
	}
	return s.detach(ctx, &t)
}

func (s *Source) detach(ctx context.Context, t *tap) (done []string, _ error) {
	found, err := s.slot(ctx, t.Slot)
	owned, unknown := s.owns(ctx, t)
	err = cmp.Or(err, unknown)
	if err != nil {
		return nil, err
	} else if found != nil && !owned {
		done = append(done, "left the slot "+t.Slot+", which the stream did not make; it keeps the log until you drop it")
	} else if found != nil {
		if err := s.dropSlot(ctx, t.Slot); err != nil {
			return nil, err
		}
		done = append(done, "dropped the slot "+t.Slot)
	}
	if owned && !t.Owned {
		if err := s.cfg.Notes.Remove(ctx, t.Slot); err != nil {
			return done, err
		}
	}
	for _, name := range []string{t.Publication, t.inserts()} {
		p, err := s.publicationNamed(ctx, t, name, 0)
		if err == nil && p.OID != 0 && p.managed && !s.server.standby {
			if err = s.write(ctx, "DROP PUBLICATION "+quoteName(name)); err == nil {
				done = append(done, "dropped the publication "+name)
			}
		}
		if err != nil {
			return done, err
		}
	}
	return done, nil
}
