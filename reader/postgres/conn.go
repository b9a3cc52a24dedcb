package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/change"
	"millrace/reader/remote"
)

// sessionSettings undo every default that could alter or cut short a result. The timeouts
// end what a frozen Millrace has left open, which would hold up DDL, or keep a standby from the slot.
const sessionSettings = `SET DateStyle = 'ISO, YMD'; SET TimeZone = UTC; SET IntervalStyle = iso_8601; SET extra_float_digits = 3; SET bytea_output = hex;
	SET lc_monetary = 'C'; SET standard_conforming_strings = on; SET quote_all_identifiers = off; SET jit = off;
	SET default_transaction_isolation = 'read committed'; SET default_transaction_read_only = on; SET statement_timeout = 0; SET lock_timeout = '10s';
	SET idle_in_transaction_session_timeout = '5min'; SET tcp_user_timeout = '1h'; SET wal_sender_timeout = '15s'; SET client_min_messages = warning;
	SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout');
	SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE getdatabaseencoding() = 'SQL_ASCII'`

// ownSession is true only if the server has started a process for this connection, with a setting that it asked for then. A pooler lends one that others use next.
const ownSession = "SELECT source OPERATOR(pg_catalog.=) 'client', pg_catalog.pg_backend_pid() FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=) 'row_security'"

// Aurora has no functions of the log until that is logical.
const inspectServer = `SET search_path = pg_catalog;
	SELECT system_identifier || '/' || current_database(), current_setting('server_version'), current_setting('server_version_num'), pg_is_in_recovery(),
		CASE WHEN NOT pg_is_in_recovery() AND current_setting('wal_level') = 'logical' THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END, scale(0::money::numeric),
		(SELECT rolconnlimit FROM pg_roles WHERE rolname = session_user AND NOT rolsuper), current_setting('max_slot_wal_keep_size') = '-1', inet_client_addr(),
		getdatabaseencoding() NOT IN ('SQL_ASCII', 'UTF8'),
		(SELECT min(rolname) FROM pg_roles WHERE rolname IN ('rds_superuser', 'cloudsqlsuperuser', 'azure_pg_admin')) FROM pg_control_system()`

// conn is a connection, and what it found its server to be.
type conn struct {
	*pgconn.PgConn
	server server
	pid    int64
	// encoding is that of all text that passes, unless it is nil.
	encoding *encoding
	socket   *buffered
	life     context.Context
	end      context.CancelFunc
}

// dial returns a connection that waits for as long as the server works on a reply.
func dial(ctx context.Context, cfg Config, address string, replication bool) (*conn, error) {
	c, err := open(ctx, cfg, address, replication)
	if err == nil {
		c.socket.Busy = func() bool { return working(c.life, cfg, address, c.pid) }
	}
	return c, err
}

func open(ctx context.Context, cfg Config, address string, replication bool) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, remote.ConnectTimeout)
	defer cancel()
	var refused error
	c, err := handshake(ctx, cfg, address, cfg.Config(address, &refused), replication)
	if plain := err != nil && strings.Contains(err.Error(), "server refused TLS"); plain && cfg.Optional() {
		c, err = handshake(ctx, cfg, address, nil, replication)
	} else if plain {
		refused = cfg.NoTLS(address)
	}
	if problem, ok := errors.AsType[*change.Problem](cmp.Or(refused, err)); ok {
		return nil, problem
	} else if err != nil {
		return nil, connectError(cfg, address, err)
	}
	defer context.AfterFunc(ctx, c.Abort)()
	if err := c.prepare(address); err != nil {
		c.Abort()
		return nil, connectError(cfg, address, err)
	}
	return c, nil
}

func handshake(ctx context.Context, cfg Config, address string, secure *tls.Config, replication bool) (*conn, error) {
	// Nothing is left to libpq's variables and files.
	config, err := pgconn.ParseConfig("host=source port=1 user=none password=none sslmode=disable sslnegotiation=postgres target_session_attrs=any")
	if err != nil {
		return nil, err
	}
	c := new(conn)
	config.User, config.Password, config.Database, config.TLSConfig, config.Fallbacks = cfg.User, cfg.Password, cfg.Database, secure, nil
	if config.RuntimeParams = map[string]string{"application_name": "millrace", "client_encoding": "UTF8", "row_security": "off"}; replication {
		config.RuntimeParams["replication"] = "database"
	}
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) {
		if c.socket != nil { // the library would ask the server to cancel, where closing does as well
			return nil, net.ErrClosed
		}
		socket, err := cfg.Open(ctx, address)
		c.socket = newBuffered(socket)
		return c.socket, err
	}
	config.BuildContextWatcherHandler = closeOnCancel
	if c.PgConn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	return c, nil
}

func (c *conn) prepare(address string) error {
	rows, err := c.query(ownSession)
	if err != nil {
		return err
	} else if len(rows) == 0 || rows[0][0] != "t" {
		return errPooler(address)
	}
	c.pid = number(rows[0][1])
	if rows, err = c.query(inspectServer); err != nil {
		return err
	}
	r := rows[0]
	c.server = server{
		identity: r[0], release: r[1], version: number(r[2]), standby: r[3] == "t", timeline: r[4], moneyScale: int(number(r[5])),
		connections: number(r[6]), unbounded: r[7] == "t", client: r[8], converts: r[9] == "t", host: hosts[r[10]],
	}
	if c.server.version < 14_00_00 {
		return &change.Problem{Cause: "the source runs version " + c.server.release, Fix: "upgrade it to PostgreSQL 14 or later"}
	}
	// It ends the query of a client that has gone, where the server's system allows that.
	if _, err := c.query("SET client_connection_check_interval = '2s'"); err != nil && code(err) == "" {
		return err
	}
	_, err = c.query(sessionSettings)
	return err
}

// The server's codes for the errors that Millrace tells apart.
const (
	codeDenied        = "42501"
	codeNoSuchThing   = "42704"
	codeInUse         = "55006"
	codeLocked        = "55P03"
	codeCancelled     = "57014"
	codeNoRoom        = "53400"
	codeUnconvertible = "22P05"
	codeFull          = "53300"
)

// code is the server's for an error, or empty if it is not the server's.
func code(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func connectError(cfg Config, address string, err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case change.IsProblem(err):
		return err
	case !ok:
		return fmt.Errorf("%w at %s: %s", remote.ErrUnreachable, address, strings.TrimPrefix(err.Error(), "source:1 (source): "))
	case refusal.Code == "08P01" && strings.Contains(refusal.Message, "startup parameter"):
		return errPooler(address)
	case refusal.Code == "28P01":
		return &change.Problem{
			Cause: address + " refused the user or password", Err: refusal,
			Fix: "check both. In a URL, a password that contains % may be misread: give it in MILLRACE_PASSWORD",
		}
	case refusal.Code == "28000":
		return &change.Problem{
			Cause: fmt.Sprintf("%s does not let %s in", address, cfg.User), Err: refusal,
			Fix: "check that the role has LOGIN, and that pg_hba.conf has a line for it, this host and the database",
		}
	case refusal.Code == "3D000":
		return &change.Problem{Cause: address + " has no database " + cfg.Database, Fix: "end the source URL with / and the database's name"}
	case refusal.Code == codeDenied && strings.Contains(refusal.Routine, "CheckMyDatabase"):
		return &change.Problem{Cause: cfg.User + " may not connect to " + cfg.Database, Fix: "run GRANT CONNECT ON DATABASE " + quoteName(cfg.Database) + " TO " + quoteName(cfg.User) + ";"}
	}
	return fmt.Errorf("connect to %s: %w", address, refusal)
}

func errPooler(address string) error {
	return &change.Problem{
		Cause: address + " is a connection pooler, whose other clients would get Millrace's settings",
		Fix:   "give the host and port of the server itself, which a provider may call its direct connection",
	}
}

// working asks on a new connection whether another is at work, and not waiting for its client or for more log.
func working(ctx context.Context, cfg Config, address string, pid int64) bool {
	c, err := open(ctx, cfg, address, false)
	if err != nil {
		return code(err) != "" // a server that has no room for one more is there
	}
	defer c.Leave()
	defer context.AfterFunc(ctx, c.Abort)()
	rows, err := c.query(fmt.Sprintf("SELECT FROM pg_stat_activity WHERE pid = %d AND state = 'active' AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')", pid))
	return err == nil && len(rows) > 0
}

// Abort implements remote.Conn.
func (c *conn) Abort() {
	c.end()
	_ = c.socket.Close()
}

// Leave implements remote.Conn.
func (c *conn) Leave() {
	c.socket.Patience, c.socket.Busy = time.Second, nil
	_ = c.Close(context.Background())
	c.Abort()
}

// query runs statements, and returns the rows of the last as text, in which NULL is empty.
func (c *conn) query(statements string) ([][]string, error) {
	results, err := c.Exec(context.Background(), c.encoding.restore(statements)).ReadAll()
	if err != nil {
		return nil, err
	}
	last := results[len(results)-1].Rows
	rows := make([][]string, len(last))
	for i, row := range last {
		for _, value := range row {
			rows[i] = append(rows[i], string(c.encoding.convert(value)))
		}
	}
	return rows, nil
}

// A zero byte would end the statement. Nothing on the server has one, nor the character that takes its place.
var (
	nameEscaper = strings.NewReplacer(`"`, `""`, "\x00", "\ufffd")
	textEscaper = strings.NewReplacer("'", "''", "\x00", "\ufffd")
)

func quoteName(name string) string { return `"` + nameEscaper.Replace(name) + `"` }

func quoteTable(n change.Name) string { return quoteName(n.Schema) + "." + quoteName(n.Table) }

func quoteText(text string) string { return "'" + textEscaper.Replace(text) + "'" }
