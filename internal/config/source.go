package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// Source is a parsed source URL.
type Source struct {
	// Addresses are host:port. There are none if no source was given.
	Addresses []string
	User      string
	Password  string
	// Database limits the stream to one schema, unless include says otherwise.
	Database string
}

// String leaves the password out.
func (s Source) String() string { return "mysql://" + s.User + "@" + strings.Join(s.Addresses, ",") }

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
	s := Source{User: decoded(user), Password: decoded(password)}
	hosts, path := rest[at+1:], ""
	if end := strings.IndexAny(hosts, "/?#"); end >= 0 {
		hosts, path = hosts[:end], hosts[end:]
	}
	for host := range strings.SplitSeq(hosts, ",") {
		u, err := url.Parse("//" + strings.TrimSpace(host) + path)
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
		s.Addresses, s.Database = append(s.Addresses, net.JoinHostPort(u.Hostname(), port)), strings.Trim(u.Path, "/")
	}
	return s, nil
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
