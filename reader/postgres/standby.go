package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"

	"millrace/change"
	"millrace/reader"
)

var errPromoted = errors.New("the standby has been promoted")

// syncsSlots reports whether standbys can keep a copy of a slot that is made here.
func (v *server) syncsSlots() bool { return v.version >= 17_00_00 && !v.standby }

func (s *Source) checkStandby(ctx context.Context) error {
	if !s.server.standby {
		return nil
	} else if s.server.version < 16_00_00 {
		return &change.Problem{Cause: s.address + " is a standby, whose log can be read only from version 16 on", Fix: "give the primary's address, or list all the servers, separated by commas"}
	}
	return s.checkSetting("hot_standby_feedback", "on", "so its primary's VACUUM would soon invalidate the slot")(ctx)
}

// Promoted implements reader.Keeper.
func (s *Source) Promoted() bool { return s.promoted }

// continues reports whether the server's log has all that a position has passed. A promoted server's parts from the old primary's where it was promoted.
func (s *Source) continues(ctx context.Context, p *position) (bool, error) {
	if p.Timeline == s.server.timeline || p.Timeline == "" { // a slot that was made on a standby is on no other server
		return true, nil
	} else if p.Timeline > s.server.timeline {
		return false, nil
	}
	c, err := s.replicate(ctx)
	if err != nil {
		return false, err
	}
	defer c.Leave()
	defer context.AfterFunc(ctx, c.Abort)()
	timeline, _ := strconv.ParseUint(s.server.timeline, 16, 32) // the server has printed it
	rows, err := c.query(fmt.Sprint("TIMELINE_HISTORY ", timeline))
	if code(err) != "" { // it has lost that file
		return false, nil
	} else if err != nil {
		return false, err
	}
	for line := range strings.Lines(rows[0][1]) {
		if fields := strings.Fields(line); len(fields) > 1 && fmt.Sprintf("%08X", number(fields[0])) == p.Timeline {
			end, err := pglogrepl.ParseLSN(fields[1])
			return err == nil && p.LSN <= uint64(end), nil
		}
	}
	return false, nil
}

// gapTries is how often a snapshot is tried on a standby.
const gapTries = 50

// pinBetweenCommits is for a standby, which does not say which transactions a snapshot sees.
func (s *Source) pinBetweenCommits(ctx context.Context, c *conn, begin func() error, rank *reader.Pin) error {
	for range gapTries {
		pinned, err := rank.Try(func() (reader.Head, error) {
			if err := begin(); err != nil {
				return reader.Head{}, err
			} else if _, err := c.query(selectSnapshot); err != nil {
				return reader.Head{}, err
			}
			return s.Head(ctx)
		})
		if pinned || err != nil {
			return err
		}
	}
	return errors.New("on a standby, its backfill needs a moment between two commits to it; give it a key, or capture from the primary")
}
