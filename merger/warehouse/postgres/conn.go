package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/change"
	"millrace/merger/warehouse"
)

const (
	connectTimeout = 10 * time.Second
	// statementWait is how long a statement waits for a user's lock.
	statementWait = "'10s'"
	// session leaves nothing to the defaults of the role or the database.
	session = `SET search_path = pg_catalog; SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'iso_8601'; SET extra_float_digits = 3;
		SET standard_conforming_strings = on; SET default_transaction_isolation = 'read committed'; SET statement_timeout = 0; SET lock_timeout = ` + statementWait + `;
		SET idle_in_transaction_session_timeout = 0; SET work_mem = '128MB'; SET maintenance_work_mem = '128MB'; SET jit = off; SET client_min_messages = error;
		SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'`
	inspect = `SELECT system_identifier || '/' || current_database(), current_setting('server_version_num'), current_setting('server_encoding'),
		current_setting('transaction_read_only') FROM pg_control_system()`
)

// conn is a connection for as long as one call uses it.
type conn struct {
	*pgconn.PgConn
	ctx context.Context
	// identity tells its database from any other, as a source's position does.
	identity string
}

func (c *conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.Close(ctx) // the server rolls back whatever is open
}

// with lends a connection. One whose work has failed is not used again.
func (w *Warehouse) with(ctx context.Context, work func(*conn) error) error {
	c, err := w.borrow(ctx)
	if err != nil {
		return err
	}
	if err := work(c); err != nil {
		c.close()
		return cmp.Or(context.Cause(ctx), err)
	}
	select {
	case w.idle <- c:
	default:
		c.close()
	}
	return nil
}

func (w *Warehouse) borrow(ctx context.Context) (c *conn, err error) {
	select {
	case c = <-w.idle:
		if c.Ping(ctx) == nil {
			c.ctx = ctx
			return c, nil
		}
		c.close()
	default:
	}
	for _, address := range w.Addresses {
		if c, err = w.connect(ctx, address); err == nil {
			return c, nil
		}
	}
	return nil, cmp.Or(context.Cause(ctx), err)
}

func (w *Warehouse) connect(ctx context.Context, address string) (*conn, error) {
	var refused error
	raw, err := w.handshake(ctx, address, w.TLS(address, &refused))
	if plain := err != nil && strings.Contains(err.Error(), "server refused TLS"); plain && w.OptionalTLS {
		raw, err = w.handshake(ctx, address, nil)
	} else if plain {
		refused = &change.Problem{Cause: "the warehouse at " + address + " does not offer TLS", Fix: "give the server a certificate, or check that it is the right one"}
	}
	if problem, ok := errors.AsType[*change.Problem](refused); ok {
		problem.Fix = strings.NewReplacer(" tls_", " warehouse_tls_", " tls ", " warehouse_tls ").Replace(problem.Fix)
		return nil, problem
	} else if err != nil {
		return nil, connectError(address, err)
	}
	c := &conn{PgConn: raw, ctx: ctx}
	if err := c.prepare(address); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (w *Warehouse) handshake(ctx context.Context, address string, secure *tls.Config) (*pgconn.PgConn, error) {
	// Nothing is left to libpq's variables and files.
	config, err := pgconn.ParseConfig("host=warehouse port=1 user=none password=none sslmode=disable sslnegotiation=postgres target_session_attrs=any")
	if err != nil {
		return nil, err
	}
	config.User, config.Password, config.Database = w.User, w.Password, w.Database
	config.TLSConfig, config.Fallbacks, config.ConnectTimeout = secure, nil, connectTimeout
	config.RuntimeParams = map[string]string{"application_name": "millrace", "client_encoding": "UTF8"}
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	c, err := pgconn.ConnectConfig(ctx, config)
	if server, ok := errors.AsType[*pgconn.PgError](err); ok { // the rest of the message names the stand-in host
		return nil, server
	}
	return c, cmp.Or(errors.Unwrap(err), err)
}

func connectError(address string, err error) error {
	problem := &change.Problem{Cause: "the warehouse at " + address + " refuses the connection", Err: err, Outage: true}
	switch code(err) {
	case "28P01", "28000":
		problem.Fix = "check the user, the server's pg_hba.conf, and the password in the warehouse's URL, warehouse_password or warehouse_password_file"
	case "3D000":
		problem.Fix = "create that database, or correct its name in the warehouse's URL"
	default:
		problem.Cause, problem.Fix = "no warehouse answers at "+address, "check the host and port in its URL, and that the server runs"
	}
	return problem
}

func (c *conn) prepare(address string) error {
	rows, err := c.rows(session + ";" + inspect)
	if err != nil {
		return err
	}
	server := rows[0]
	c.identity = server[0]
	switch version, _ := strconv.Atoi(server[1]); {
	case version < 14_00_00:
		return &change.Problem{Cause: "the warehouse at " + address + " is older than PostgreSQL 14", Fix: "upgrade it"}
	case server[2] != "UTF8":
		return &change.Problem{Cause: "the warehouse's database has the encoding " + server[2], Fix: "use one that was created with ENCODING 'UTF8'"}
	case server[3] == "on":
		return &change.Problem{Cause: "the warehouse at " + address + " takes no writes", Outage: true, Fix: "name the primary in its URL"}
	}
	return nil
}

// refuseSource keeps a stream from replicating its own output.
func (c *conn) refuseSource(source string) error {
	if source != c.identity {
		return nil
	}
	return &change.Problem{Cause: "the warehouse is the source's own database, so Millrace would replicate what it writes", Fix: "use another database, which may be on the same server"}
}

func (c *conn) exec(statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	_, err := c.rows(strings.Join(statements, ";\n"))
	return err
}

// rows returns those of a script's last statement. A NULL is empty.
func (c *conn) rows(script string) (rows [][]string, _ error) {
	results, err := c.Exec(c.ctx, script).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, explain(err)
	}
	for _, values := range results[len(results)-1].Rows {
		texts := make([]string, len(values))
		for i, value := range values {
			texts[i] = string(value)
		}
		rows = append(rows, texts)
	}
	return rows, nil
}

func code(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}

const lockNotAvailable, tooManyColumns = "55P03", "54011"

// refusal keeps the server's code, and leaves out whatever may quote a value.
type refusal struct{ *pgconn.PgError }

func (r refusal) Error() string {
	switch r.Code[:2] {
	case "22":
		return "a value does not fit its column, SQLSTATE " + r.Code
	case "2B", "0A":
		return strings.TrimSuffix(r.Message+": "+strings.ReplaceAll(r.Detail, "\n", "; "), ": ")
	}
	return r.Message
}

// Is reports whether a user's object or lock is in the way.
func (r refusal) Is(target error) bool {
	return target == warehouse.ErrBlocked && (r.dependedOn() || r.Code == lockNotAvailable)
}

func (r refusal) dependedOn() bool { return r.Code[:2] == "2B" || r.Code[:2] == "0A" && r.Detail != "" }

func (r refusal) Unwrap() error { return r.PgError }

// explain makes a Problem of an error that the server would give again.
func explain(err error) error {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	problem := &change.Problem{Cause: "PostgreSQL refuses the merge", Err: refusal{server}}
	switch class := server.Code[:2]; {
	case refusal{server}.dependedOn():
		problem.Cause, problem.Fix = "the table must change as its source has, and something is built on it", "drop or change what depends on it; the merge is tried again"
	case server.Code == lockNotAvailable:
		problem.Cause, problem.Fix = "another session holds a lock on the table", "let its transaction end; the merge is tried again"
	case server.Code == "42501":
		problem.Fix = "grant the warehouse's account CREATE on the database and on any schema that is there already"
	case class == "54" && server.Code != tooManyColumns:
		problem.Fix = "remove what exceeds that limit, such as an index on a long value; nothing is lost, and the merge is tried again"
	case class == "54":
		problem.Fix = "leave some of the table's columns out with exclude_columns; a table has at most 1,600, of which 12 are Millrace's"
	case slices.Contains([]string{"0A", "22", "23", "27", "3F", "42", "44", "P0"}, class):
		problem.Fix = "correct what it names, such as a constraint or a change by hand; nothing is lost, and the merge is tried again"
	default:
		return fmt.Errorf("the warehouse: %w", err)
	}
	return problem
}

func refuses(err error) bool {
	problem, ok := errors.AsType[*change.Problem](err)
	return ok && !problem.Outage
}
