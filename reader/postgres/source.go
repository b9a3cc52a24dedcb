// Package postgres reads a PostgreSQL database's logical log and tables.
//
// On the server it makes a slot and two publications, and nothing else. It confirms only what a cut holds, and
// publishes no table whose writers would then fail. A value comes out the same from the log as from a backfill.
// TestPostgresCases and the other TestPostgres tests in e2e/postgres hold it to that.
package postgres

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"millrace/change"
	"millrace/reader"
	"millrace/reader/remote"
)

// Config says how to reach a database, and what to read.
type Config struct {
	// Addresses are host:port, of which the first that is a primary is read. If there is only one, it may be a standby.
	Addresses                []string
	User, Password, Database string
	remote.Security
	// Slot and Publication are the user's names. Where one is empty, the stream makes its own, named after Claim.
	Slot, Publication, Claim string
	// Home names the machine and the folder that the stream runs in.
	Home string
	// Named is true for a table that the settings include by its whole name, and Omitted for a column that they leave out.
	Selected, Named func(change.Name) bool
	Omitted         func(change.ColumnName) bool
	// LogicalKey names the columns that tell apart the rows of a table without a key, if the user has.
	LogicalKey func(change.Name) []string
	// CopyInterval is the least time between two backfills of a table that cannot stream.
	CopyInterval time.Duration
	Notes        Notes
	// Waiting is told what the making of the slot waits for, and of "" when that is over.
	Waiting func(what string)
	Log     *slog.Logger
}

// Notes say for good which slots of the user's naming the stream has made.
type Notes interface {
	Has(ctx context.Context, slot string) (bool, error)
	Add(ctx context.Context, slot string) error
	Remove(ctx context.Context, slot string) error
}

// Source is a connected database. It implements reader.Server, reader.Keeper and reader.Inspector.
type Source struct {
	cfg     Config
	address string
	server  server
	pool    remote.Pool[*conn]
	now     func() time.Time

	position position
	// tap is nil until the stream has a place. capturing is true once that may be changed on the server.
	tap                  atomic.Pointer[tap]
	capturing, following atomic.Bool
	// broken is true if the slot must be mended before the log is read, and promoted if that continues on another timeline.
	broken, promoted bool
	encoding         *encoding
	wal              *wal
	confirmed        atomic.Uint64
	flight           flight
	pins             chan *pin
	watch            watch
	// writers are those that were open when a table was first found published, by its oid and that transaction.
	writersMu   sync.Mutex
	writers     map[[2]uint32][]uint32
	slow        []uint32
	unwithdrawn sync.Map
}

// server is what does not change while a server runs.
type server struct {
	identity, release string
	version           int64
	standby           bool
	// timeline is empty on a standby.
	timeline string
	// connections is the account's limit, if that is positive.
	connections int64
	// unbounded is true if a slot may keep any amount of log.
	unbounded bool
	// client is Millrace's address, as the server sees it.
	client string
	// converts is true if the database's text must be converted to UTF-8.
	converts bool
	host     host
	// moneyScale is the number of digits that its currency has after the point.
	moneyScale int
}

// maxPins is more than there can be backfill workers.
const maxPins = 128

// Connect reaches a server and learns what it is.
func Connect(ctx context.Context, cfg Config, now func() time.Time) (*Source, error) {
	s := &Source{cfg: cfg, now: now, pins: make(chan *pin, maxPins), writers: map[[2]uint32][]uint32{}}
	s.pool.Connect = func(ctx context.Context) (*conn, error) { return s.reconnect(ctx, false) }
	s.pool.Full, s.pool.End = func(err error) bool { return code(err) == codeFull }, terminate
	var failure error
	for _, address := range cfg.Addresses {
		c, err := s.pool.Apart(ctx, func() (*conn, error) { return dial(ctx, cfg, address, false) })
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		} else if !c.server.standby || len(cfg.Addresses) == 1 {
			s.address, s.server = address, c.server
			if s.pool.Put(c); s.server.converts {
				s.encoding, err = s.learnEncoding(ctx)
				s.pool.Close() // whose connection has the server convert
			}
			return s, err
		}
		c.Leave()
	}
	return nil, cmp.Or(failure, fmt.Errorf("none of %s is a primary", strings.Join(cfg.Addresses, ", ")))
}

// reconnect makes sure that the address still leads to the same server.
func (s *Source) reconnect(ctx context.Context, replication bool) (*conn, error) {
	c, err := dial(ctx, s.cfg, s.address, replication)
	if err == nil && (c.server.identity != s.server.identity || c.server.timeline != s.server.timeline) {
		c.Leave()
		return nil, fmt.Errorf("%s now leads to another server", s.address)
	} else if err == nil && s.encoding != nil {
		c.encoding = s.encoding
		if _, err := c.query("SET client_encoding = 'SQL_ASCII'"); err != nil {
			c.Abort()
			return nil, err
		}
	}
	return c, err
}

// replicate opens a connection that speaks the protocol of replication.
func (s *Source) replicate(ctx context.Context) (*conn, error) {
	return s.pool.Apart(ctx, func() (*conn, error) { return s.reconnect(ctx, true) })
}

// MaxWorkers implements reader.Server.
func (s *Source) MaxWorkers() int { return reader.WorkersWithin(s.server.connections) }

// Close confirms the last cut, and ends the source's connections.
func (s *Source) Close() {
	if s.wal != nil {
		s.wal.close()
	}
	s.pool.Close()
}

// Address is the one of the configured addresses that is being read.
func (s *Source) Address() string { return s.address }

// Version is the server's own version string.
func (s *Source) Version() string { return s.server.release }

// query runs statements on some connection, and returns the rows of the last.
func (s *Source) query(ctx context.Context, statements string) (rows [][]string, err error) {
	err = s.pool.With(ctx, func(c *conn) error {
		rows, err = c.query(statements)
		return err
	})
	return rows, err
}

// Tables implements reader.Catalog. An extension's own are left out, unless they are named.
func (s *Source) Tables(ctx context.Context) (names []change.Name, _ error) {
	rows, err := s.query(ctx, "SELECT n.nspname, c.relname, "+ofExtension+" "+fromTables+" ORDER BY 1, 2")
	for _, row := range rows {
		if name := (change.Name{Schema: row[0], Table: row[1]}); row[2] != "t" || s.cfg.Named(name) {
			names = append(names, name)
		}
	}
	return names, err
}

// endOfLog follows all that a query has seen. A standby shows a transaction a moment before it counts it as replayed.
const endOfLog = `CASE WHEN pg_is_in_recovery() THEN greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) ELSE pg_current_wal_insert_lsn() END`

// Head implements reader.Catalog. The server sends only what it has flushed, and
// may leave the end of its log unflushed for long. An empty transaction has it do so soon.
func (s *Source) Head(ctx context.Context) (reader.Head, error) {
	rows, err := s.query(ctx, `SELECT head - '0/0', floor(extract(epoch FROM now())),
		CASE WHEN pg_is_in_recovery() THEN NULL WHEN pg_current_wal_flush_lsn() < head THEN pg_current_xact_id() END FROM (SELECT `+endOfLog+` AS head OFFSET 0) l`)
	if err != nil {
		return reader.Head{}, err
	}
	return reader.Head{Point: pointOf(uint64(number(rows[0][0]))), Time: time.Unix(number(rows[0][1]), 0)}, nil
}

// SystemSchema reports whether a schema is the server's own, or TimescaleDB's.
func SystemSchema(name string) bool {
	return name == "information_schema" || strings.HasPrefix(name, "pg_") || strings.HasPrefix(name, timescalePrefix)
}

// number reads an integer that the server printed. NULL is 0.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
