package mysql

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
	"millrace/reader/remote"
)

// sessionSettings undo every server default that could alter or cut short a
// result. Text comes in each column's own character set, as it does in the log.
const sessionSettings = `SET SESSION time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES',
	character_set_client = utf8mb4, character_set_connection = utf8mb4, character_set_results = NULL,
	autocommit = 1, completion_type = 0, sql_select_limit = 18446744073709551615, sql_big_selects = 1,
	sql_quote_show_create = 1, lock_wait_timeout = 10, ` + usualTimeouts

// usualTimeouts end what a frozen Millrace has left open, which would hold up DDL.
const usualTimeouts = "net_write_timeout = 300, wait_timeout = 300"

// Config says how to reach a server.
type Config struct {
	// Addresses are host:port, of servers that replicate from each other.
	Addresses      []string
	User, Password string
	remote.Security
	// LogicalKey names the columns that tell apart the rows of a table without a key, if the user has.
	LogicalKey func(change.Name) []string
	// Unseen is the columns of a table that the settings leave out by name, besides some, and whether they leave out all others.
	Unseen func(change.Name, []change.Column) (names []string, others bool)
}

// conn is a connection that only ever reads.
type conn struct {
	*client.Conn
	socket *remote.Socket
	life   context.Context
	end    context.CancelFunc
}

// dial returns a connection that waits for as long as the server works on a reply.
func dial(ctx context.Context, cfg Config, address string) (*conn, error) {
	c, err := open(ctx, cfg, address)
	if err != nil {
		return nil, err
	}
	c.socket.Busy = func() bool { return working(c.life, cfg, address, c.GetConnectionID()) }
	return c, nil
}

func open(ctx context.Context, cfg Config, address string) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, remote.ConnectTimeout)
	defer cancel()
	var refused error
	c, err := handshake(ctx, cfg, address, cfg.Config(address, &refused))
	if plain := err != nil && strings.Contains(err.Error(), "does not support TLS"); plain && cfg.Optional() {
		c, err = handshake(ctx, cfg, address, nil)
	} else if plain {
		refused = cfg.NoTLS(address)
	}
	if refused != nil || change.IsProblem(err) {
		return nil, cmp.Or(refused, err)
	}
	if err != nil {
		return nil, connectError(cfg, address, err)
	}
	defer context.AfterFunc(ctx, c.Abort)()
	for _, statement := range []string{
		sessionSettings,
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
		// Each of these is known to some servers only.
		"SET SESSION max_execution_time = 0",
		"SET SESSION max_statement_time = 0",
		"SET SESSION information_schema_stats_expiry = 0", // or a table's size could be a day old
		"SET SESSION show_gipk_in_create_table_and_information_schema = ON",
	} {
		if err := c.exec(statement); err != nil && code(err) != proto.ER_UNKNOWN_SYSTEM_VARIABLE {
			c.Abort()
			return nil, connectError(cfg, address, err)
		}
	}
	return c, nil
}

func handshake(ctx context.Context, cfg Config, address string, secure *tls.Config) (*conn, error) {
	socket, err := cfg.Open(ctx, address)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, c.Abort)()
	dialed := func(context.Context, string, string) (net.Conn, error) { return c.socket, nil }
	c.Conn, err = client.ConnectWithDialer(ctx, "tcp", address, cfg.User, cfg.Password, "", dialed, func(c *client.Conn) error {
		c.SetTLSConfig(secure)
		c.SetAttributes(map[string]string{"program_name": "millrace"})
		c.UnsetCapability(proto.CLIENT_DEPRECATE_EOF)
		return c.SetCollation("utf8mb4_general_ci")
	})
	if err != nil {
		c.Abort()
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("no MySQL greeting within %v", remote.ConnectTimeout)
		}
		return nil, err
	}
	return c, nil
}

func connectError(cfg Config, address string, err error) error {
	var refusal *proto.MyError
	if !errors.As(err, &refusal) {
		return fmt.Errorf("%w at %s: %w", remote.ErrUnreachable, address, err)
	}
	const accountLocked, noSuchAccount, noSuchPlugin, insecure = 3118, 1698, 1524, 3159
	switch refusal.Code {
	case insecure:
		return &change.Problem{Cause: address + " takes no connection without TLS", Fix: "leave out the setting tls"}
	case proto.ER_ACCESS_DENIED_ERROR, noSuchAccount:
		return &change.Problem{
			Cause: fmt.Sprintf("%s refused the user or password", address), Err: refusal,
			Fix: "check both, and that the account needs no client certificate. In a URL, a password that contains % may be misread: give it in MILLRACE_PASSWORD",
		}
	case noSuchPlugin: // for a user that it does not know, the server picks one at random
		return &change.Problem{
			Cause: fmt.Sprintf("%s refused the user or password", address), Err: refusal,
			Fix: "check the user's name in the source URL; if it is right, alter the account to be IDENTIFIED WITH a plugin that the server has loaded",
		}
	case proto.ER_HOST_NOT_PRIVILEGED, proto.ER_MUST_CHANGE_PASSWORD, proto.ER_MUST_CHANGE_PASSWORD_LOGIN, accountLocked:
		return &change.Problem{
			Cause: fmt.Sprintf("%s does not let %s in", address, cfg.User), Err: refusal,
			Fix: "give the user an unlocked account for this host, with a password that has not expired",
		}
	}
	return fmt.Errorf("connect to %s: %w", address, refusal)
}

// Abort may be called from any goroutine, and interrupts a query.
func (c *conn) Abort() {
	c.end()
	_ = c.socket.Close()
}

// Leave says goodbye first, so that the server does not log an aborted connection.
func (c *conn) Leave() {
	c.socket.Patience, c.socket.Busy = time.Second, nil
	_ = c.Quit()
	c.Abort()
}

func (c *conn) exec(statement string) error {
	_, err := c.Execute(statement)
	return err
}

// query returns a small result as text, in which NULL is empty.
func (c *conn) query(statement string) ([][]string, error) {
	result, err := c.Execute(statement)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	rows := make([][]string, len(result.RowDatas))
	for i, data := range result.RowDatas {
		for len(data) > 0 {
			value, _, n, err := proto.LengthEncodedString(data)
			if err != nil {
				return nil, err
			}
			rows[i], data = append(rows[i], string(value)), data[n:]
		}
	}
	return rows, nil
}

// variables returns the result of SHOW VARIABLES or SHOW STATUS by lower-case name.
func (c *conn) variables(statement string) (map[string]string, error) {
	rows, err := c.query(statement)
	values := make(map[string]string, len(rows))
	for _, row := range rows {
		values[strings.ToLower(row[0])] = row[1]
	}
	return values, err
}

// code is the server's number for an error, or 0 if it is not the server's.
func code(err error) uint16 {
	var e *proto.MyError
	if errors.As(err, &e) {
		return e.Code
	}
	return 0
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteTable(n change.Name) string { return quoteName(n.Schema) + "." + quoteName(n.Table) }

func quoteText(text string) string { return "'" + proto.Escape(text) + "'" }

// cString splits off a string that a zero byte ends.
func cString(b []byte) (string, []byte) {
	s, rest, _ := bytes.Cut(b, []byte{0})
	return string(s), rest
}

// working asks on a new connection whether another is running a statement, and not waiting to send its result.
func working(ctx context.Context, cfg Config, address string, id uint32) bool {
	c, err := open(ctx, cfg, address)
	if err != nil {
		return code(err) != 0 // a server that has no room for one more is there
	}
	defer c.Leave()
	defer context.AfterFunc(ctx, c.Abort)()
	rows, err := c.query(fmt.Sprintf(`SELECT 1 FROM information_schema.processlist
		WHERE id = %d AND id <> CONNECTION_ID() AND command <> 'Sleep' AND COALESCE(state, '') NOT IN ('Sending to client', 'Writing to net')`, id))
	return err == nil && len(rows) > 0
}
