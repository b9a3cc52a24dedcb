package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/reader/remote"
)

// Source is a parsed source URL.
type Source struct {
	Dialect change.Dialect
	// Addresses are host:port. There are none if no source was given.
	Addresses []string
	User      string
	Password  string
	// Database is PostgreSQL's. MySQL's limits the stream to one schema, unless include says otherwise.
	Database string
	// TLS is what the URL says of that setting, if anything.
	TLS remote.TLSMode
}

// String leaves the password out.
func (s Source) String() string { return s.join(func(text string) string { return text }) }

// URL has no password, and parses to the same user, addresses and, for PostgreSQL, database.
func (s Source) URL() string {
	return s.join(func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") })
}

func (s Source) join(escape func(string) string) string {
	server := escape(s.User) + "@" + strings.Join(s.Addresses, ",")
	if s.Dialect == change.PostgreSQL {
		return "postgres://" + server + "/" + escape(s.Database)
	}
	return "mysql://" + server
}

// SourceForms is how a message shows a source.
const SourceForms = "mysql://user:password@host:3306 or postgres://user:password@host:5432/database"

var errSourceForm = errors.New("must be a URL such as " + SourceForms)

var (
	dialects = map[string]change.Dialect{"mysql": change.MySQL, "mariadb": change.MySQL, "postgres": change.PostgreSQL, "postgresql": change.PostgreSQL}
	// sslModes are libpq's.
	sslModes = map[string]remote.TLSMode{
		"disable": remote.Disabled, "allow": remote.Preferred, "prefer": remote.Preferred, "require": remote.Required, "verify-ca": remote.VerifyCA, "verify-full": remote.VerifyIdentity,
	}
)

// UsualPort is that of a kind of server.
func UsualPort(d change.Dialect) int32 {
	if d == change.PostgreSQL {
		return 5432
	}
	return 3306
}

// ParseSource reads a URL whose password may be typed as it is, or percent-encoded.
// Its errors never quote the URL.
func ParseSource(text string) (Source, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	at := strings.LastIndexByte(rest, '@')
	dialect, known := dialects[strings.ToLower(scheme)]
	if !known || at <= 0 {
		return Source{}, errSourceForm
	}
	user, password, _ := strings.Cut(rest[:at], ":")
	s := Source{Dialect: dialect, User: decoded(user), Password: decoded(password)}
	hosts, path := rest[at+1:], ""
	if end := strings.IndexAny(hosts, "/?#"); end >= 0 {
		hosts, path = hosts[:end], hosts[end:]
	}
	for host := range strings.SplitSeq(hosts, ",") {
		u, err := url.Parse("//" + strings.TrimSpace(host) + path)
		if err != nil || u.Hostname() == "" || user == "" || u.Fragment != "" {
			return Source{}, errSourceForm
		}
		if u.RawQuery != "" && dialect == change.MySQL {
			return Source{}, errors.New("takes no options after the ?")
		} else if s.TLS = sslModes[strings.TrimPrefix(u.RawQuery, "sslmode=")]; u.RawQuery != "" && s.TLS == "" {
			return Source{}, errors.New("takes only one option after the ?, sslmode, which may be disable, prefer, require, verify-ca or verify-full")
		}
		port := cmp.Or(u.Port(), strconv.Itoa(int(UsualPort(dialect))))
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return Source{}, errors.New("has a port that is not from 1 to 65535")
		}
		s.Addresses, s.Database = append(s.Addresses, net.JoinHostPort(u.Hostname(), port)), strings.Trim(u.Path, "/")
	}
	if dialect == change.PostgreSQL {
		s.Database = cmp.Or(s.Database, s.User)
	}
	return s, nil
}

var slotForm = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

func postgresSettings() []Setting {
	return []Setting{
		{Key: "replication_slot", Example: "shop_slot", Help: "the PostgreSQL replication slot, created if it is missing; Millrace picks a name by default",
			set: func(c *Config, v string) error {
				if c.Slot = v; !slotForm.MatchString(v) {
					return fmt.Errorf("must be up to 63 lower-case letters, digits and _, not %q", v)
				}
				return nil
			}},
		{Key: "publication", Example: "shop_tables", Help: "the PostgreSQL publication, created if it is missing; by default the one named millrace, or else a new one",
			set: func(c *Config, v string) error {
				if c.Publication = v; len(v) > 63 || v == "" {
					return errors.New("must be a name of up to 63 bytes")
				}
				return nil
			}},
		{Key: "copy_interval", Default: "1m", Help: "the shortest time between two copies of a PostgreSQL table that has no replica identity",
			set: func(c *Config, v string) error { return duration(&c.CopyInterval, v, minInterval) }},
	}
}

// completeSource refuses the settings of another kind of source.
func (c *Config) completeSource() error {
	switch s := c.Source; {
	case len(s.Addresses) == 0:
	case s.Dialect == change.PostgreSQL && c.StartPosition != "":
		return errors.New("start_position is for MySQL: a stream of PostgreSQL begins where its replication_slot stands")
	case s.Dialect == change.MySQL && c.Slot+c.Publication != "":
		return errors.New("replication_slot and publication are for PostgreSQL")
	case s.Dialect == change.MySQL && s.Database != "" && !c.Given("include"):
		c.Tables.Include = Patterns{literalSchema(s.Database)}
	}
	return nil
}

// decoded undoes percent-encoding, unless the text is plainly not encoded.
func decoded(text string) string {
	plain, err := url.PathUnescape(text)
	if err != nil || strings.ContainsAny(text, "@/#? ") {
		return text
	}
	return plain
}

// Redact hides, in a message about a command line, whatever in the arguments may be a password.
func Redact(message string, args []string) string {
	for _, arg := range args {
		secret, attached := strings.CutPrefix(arg, "-p") // as the mysql client takes it
		before, after := "-p", ""
		if !attached {
			_, rest, isURL := strings.Cut(arg, "://")
			if !isURL {
				rest = arg
			}
			_, secret, _ = strings.Cut(rest[:max(0, strings.LastIndexByte(rest, '@'))], ":")
			before, after = ":", "@"
		}
		if quoted := strconv.Quote(secret); secret != "" {
			hidden := before + "***" + after
			message = strings.NewReplacer(before+secret+after, hidden, before+quoted[1:len(quoted)-1]+after, hidden).Replace(message)
		}
	}
	return message
}
