package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Source is a parsed source URL.
type Source struct {
	// Address is host:port, and empty if no source was given.
	Address  string
	User     string
	Password string
	// Database limits the stream to one schema, unless include says otherwise.
	Database string
}

// String leaves the password out.
func (s Source) String() string { return "mysql://" + s.User + "@" + s.Address }

var errSourceForm = errors.New("must be a URL such as mysql://user:password@host:3306")

// ParseSource reads a URL whose password may be typed as it is, or percent-encoded.
// Its errors never quote the URL.
func ParseSource(text string) (Source, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	at := strings.LastIndexByte(rest, '@')
	if scheme = strings.ToLower(scheme); scheme != "mysql" && scheme != "mariadb" || at <= 0 {
		return Source{}, errSourceForm
	}
	user, password, _ := strings.Cut(rest[:at], ":")
	u, err := url.Parse("//" + rest[at+1:])
	if err != nil || u.Hostname() == "" || user == "" || u.Fragment != "" {
		return Source{}, errSourceForm
	}
	if u.RawQuery != "" {
		return Source{}, errors.New("takes no options after the ?")
	}
	port := cmp.Or(u.Port(), "3306")
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return Source{}, errors.New("has a port that is not from 1 to 65535")
	}
	return Source{
		Address: net.JoinHostPort(u.Hostname(), port), User: decoded(user), Password: decoded(password),
		Database: strings.Trim(u.Path, "/"),
	}, nil
}

// decoded undoes percent-encoding, unless the text is plainly not encoded.
func decoded(text string) string {
	plain, err := url.PathUnescape(text)
	if err != nil || strings.ContainsAny(text, "@/#? ") {
		return text
	}
	return plain
}

var credentials = regexp.MustCompile(`(?s)(://[^:@/\s]*):.*@`)

// Redact hides the password of any URL in a message about the command line.
func Redact(message string) string { return credentials.ReplaceAllString(message, "$1:***@") }
