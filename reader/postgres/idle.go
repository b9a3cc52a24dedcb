package postgres

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/dustin/go-humanize"

	"millrace/change"
	"millrace/reader"
)

// A slot that nobody reads keeps the log for ever. A stream drops one that an earlier stream in its place has left, and tells of all others.

// homeMark parts the two halves of a publication's comment: its slot, and where that was last read from.
const homeMark = ", read from "

// home has the client's address too, since containers on different machines may have one name and one path.
func (s *Source) home() string {
	return fmt.Sprintf("%s%.8x", homeMark, sha256.Sum256([]byte(s.cfg.Home+" "+s.server.client)))
}

func (s *Source) comment(t *tap, publication string) string {
	return "COMMENT ON PUBLICATION " + quoteName(publication) + " IS " + quoteText(t.mark()+s.home())
}

// noteHome keeps a stream that has moved from being taken for one that is gone.
func (s *Source) noteHome(ctx context.Context) error {
	t := s.tap.Load()
	p, err := s.publicationNamed(ctx, t, t.Publication, 0)
	if err != nil || p.OID == 0 || !p.managed || s.server.standby || p.Comment == t.mark()+s.home() {
		return err
	} else if err = s.write(ctx, s.comment(t, p.name)); code(err) == codeDenied {
		return nil
	}
	return err
}

// idleSlot is one that a stream has named, and that nobody is reading.
type idleSlot struct {
	Name, Database string
	Retained       int64
	// Comment is that of the publication of the same name, if that is in this database.
	Comment string
}

func (s *Source) idleSlots(ctx context.Context, own *tap) ([]*idleSlot, error) {
	return objects[idleSlot](ctx, s, `SELECT json_build_object('name', slot_name, 'database', database, 'retained', coalesce(`+endOfLog+` - restart_lsn, 0),
		'comment', (SELECT obj_description(oid, 'pg_publication') FROM pg_publication WHERE pubname = slot_name AND database = current_database()))
		FROM pg_replication_slots s WHERE NOT active AND slot_name ~ '^`+ownPrefix+`[a-z2-7]{12}$' AND NOT (pg_is_in_recovery() AND to_json(s) ->> 'synced' IS NOT DISTINCT FROM 'true')
		AND slot_name <> `+quoteText(own.Slot)+" ORDER BY slot_name")
}

func (s *Source) leftHere(idle *idleSlot) bool {
	return idle.Comment == (&tap{Slot: idle.Name}).mark()+s.home() && !s.server.standby
}

// takeBack drops the slots and publications that were last read from this machine and folder.
func (s *Source) takeBack(ctx context.Context, own *tap) error {
	all, err := s.idleSlots(ctx, own)
	for _, idle := range all {
		if !s.leftHere(idle) || err != nil {
			continue
		}
		if _, err = s.detach(ctx, &tap{Slot: idle.Name, Publication: idle.Name, Owned: true}); err == nil {
			s.cfg.Log.Info("dropped the slot that an earlier stream in this place had left", "slot", idle.Name)
		}
	}
	return err
}

// Retained implements reader.Keeper.
func (s *Source) Retained(ctx context.Context, at change.Position) (r reader.Retention, _ error) {
	t, err := s.tapAt(ctx, at)
	if err != nil {
		return r, err
	}
	found, err := s.slot(ctx, t.Slot)
	if err != nil {
		return r, err
	}
	r.Bytes = max(0, cmp.Or(found, new(slot)).Retained)
	all, err := s.idleSlots(ctx, &t)
	for _, idle := range all {
		if !s.leftHere(idle) || at.Source != "" {
			r.Idle = append(r.Idle, fmt.Sprintf("nothing reads Millrace's slot %s, which keeps %s of the source's log; start its stream or, if that is gone, run this in the database %s: "+
				"SELECT pg_drop_replication_slot('%[1]s'); DROP PUBLICATION IF EXISTS %[1]s, %[1]s_inserts;", idle.Name, humanize.IBytes(uint64(max(0, idle.Retained))), idle.Database))
		}
	}
	return r, err
}

// Unbounded implements reader.Keeper.
func (s *Source) Unbounded() string {
	if !s.server.unbounded {
		return ""
	}
	return "the source has no limit on the log that it keeps while the stream is not running, and its disk can fill. " +
		"Fix: run millrace detach if the stream is to stay stopped; or, for a limit of 50 GB, " + s.server.host.set("max_slot_wal_keep_size", "51200")
}

// Advice implements reader.Server.
func (s *Source) Advice(ctx context.Context, at change.Position) ([]string, error) {
	r, err := s.Retained(ctx, at)
	if warning := s.Unbounded(); warning != "" {
		return append(r.Idle, warning), err
	}
	return r.Idle, err
}
