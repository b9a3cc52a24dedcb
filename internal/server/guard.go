package server

import (
	"bytes"
	"compress/gzip"
	"crypto/subtle"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"millrace/internal/api"
	"millrace/internal/console"
)

const (
	maxRequest = 16 << 20
	// bodyTimeout is how long a request's body may take to come.
	bodyTimeout = time.Minute
)

// guard decides who is answered.
type guard struct {
	tokens []string
	// readToken may only read.
	readToken string
	// hosts are the names that the daemon goes by, besides localhost and addresses.
	hosts []string
}

// knows is false for a name that a stranger's DNS may have led here.
func (g guard) knows(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || slices.ContainsFunc(append([]string{"localhost"}, g.hosts...), func(name string) bool { return strings.EqualFold(name, host) })
}

// crossSite is true for all that another site's page sends, but for a link to the console.
func crossSite(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	if site != "" {
		return site != "same-origin" && site != "none" && (r.URL.Path != "/" || r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document")
	}
	return origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host
}

// hasToken reports whether a request has one of some tokens.
func hasToken(r *http.Request, tokens ...string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && slices.ContainsFunc(tokens, func(token string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1 })
}

// bodyOf unpacks what Google's Java client sends, which the Dataflow template has.
func bodyOf(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body := http.MaxBytesReader(w, r.Body, maxRequest)
	if r.Header.Get("Content-Encoding") == "gzip" {
		unpacked, err := gzip.NewReader(body)
		if err != nil {
			return nil, status.Error(codes.InvalidArgument, "the body is not in gzip")
		}
		body = http.MaxBytesReader(w, unpacked, maxRequest)
	}
	return io.ReadAll(body)
}

func (g guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": console.Policy(), "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "Referrer-Policy": "no-referrer",
		} {
			w.Header().Set(name, value)
		}
		mayWrite := hasToken(r, g.tokens...)
		switch {
		case !g.knows(r.Host):
			api.Refuse(w, status.Error(codes.PermissionDenied, "the daemon does not go by this host's name; add it to api_hosts"))
		case crossSite(r):
			api.Refuse(w, status.Error(codes.PermissionDenied, "another site's page may not use the daemon"))
		case !mayWrite && !hasToken(r, g.readToken):
			if w.Header().Set("WWW-Authenticate", `Bearer realm="millrace"`); r.URL.Path == "/" && r.Method == http.MethodGet {
				console.Door(w, http.StatusUnauthorized)
			} else {
				api.Refuse(w, status.Error(codes.Unauthenticated, "this needs the daemon's token, in the header Authorization: Bearer"))
			}
		default:
			// The body is read whole, so that its deadline does not end a long answer.
			control := http.NewResponseController(w)
			_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // a connection that has none is closed anyway
			body, err := bodyOf(w, r)
			if r.Body = io.NopCloser(bytes.NewReader(body)); err != nil {
				api.Refuse(w, err)
				return
			}
			_ = control.SetReadDeadline(time.Time{})
			if !mayWrite {
				r = r.WithContext(api.ReadOnly(r.Context()))
			}
			next.ServeHTTP(w, r)
		}
	})
}
