package iceberg_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/laketest"
)

// guard is a catalog that wants a token, and gives one to a client of OAuth2's.
type guard struct {
	*httptest.Server
	// down has it answer nothing, and lossy lose the reply to every other commit.
	down, lossy atomic.Bool
	commits     atomic.Int64
}

const token, clientSecret = "the-catalogs-token", "the-clients-secret"

func newGuard(t *testing.T) *guard {
	g := new(guard)
	g.Server = laketest.Proxy(catalog(t), func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		switch given := r.Header.Get("Authorization"); {
		case g.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case strings.HasSuffix(r.URL.Path, "/oauth/tokens"):
			if _, secret, _ := r.BasicAuth(); cmp.Or(secret, r.FormValue("client_secret")) != clientSecret {
				http.Error(w, `{"error": "invalid_client"}`, http.StatusUnauthorized)
				return
			}
			fmt.Fprintf(w, `{"access_token": %q, "token_type": "bearer", "expires_in": 3600}`, token)
		case given != "Bearer "+token:
			http.Error(w, fmt.Sprintf(`{"error": {"message": "no such token: %s", "type": "NotAuthorizedException", "code": 401}}`, given), http.StatusUnauthorized)
		case g.lossy.Load() && r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/tables/") && g.commits.Add(1)%4 == 0:
			server.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusGatewayTimeout)
		default:
			server.ServeHTTP(w, r)
		}
	})
	t.Cleanup(g.Close)
	return g
}

// inCatalog has namespaces of its own, since the tests share the catalog.
func inCatalog(t *testing.T, s harness.Source, address, namespace string) *harness.Replica {
	return newReplica(t, s, "--iceberg-catalog="+address, "--replica-dataset="+namespace, "--staging-dataset="+namespace+"_log")
}

func TestCatalogsCredentials(t *testing.T) {
	t.Parallel()
	g, s := newGuard(t), harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := inCatalog(t, s, g.URL, "credentials")
	for _, wrong := range []string{"MILLRACE_ICEBERG_TOKEN=wrong-token", "MILLRACE_ICEBERG_CREDENTIAL=client:wrong-secret", "MILLRACE_ICEBERG_SCOPE=none"} {
		r.Env = []string{wrong}
		refuses(r, "refuses these credentials")
	}
	for _, right := range []string{"MILLRACE_ICEBERG_TOKEN=" + token, "MILLRACE_ICEBERG_CREDENTIAL=client:" + clientSecret} {
		r.Env = []string{right}
		s.Exec("INSERT INTO t SELECT max(id) + 1 FROM t")
		r.Sync()
		r.Do("verify", "--source", s.URL())
	}
	holdsNone(r, token, clientSecret, "wrong-token", "wrong-secret")
}

func TestCatalogThatFailsLosesNothing(t *testing.T) {
	t.Parallel()
	g, s := newGuard(t), harness.MySQL(t, true)
	b := harness.NewBank(s, 50)
	r := inCatalog(t, s, g.URL, "failing")
	r.Env = []string{"MILLRACE_ICEBERG_TOKEN=" + token}
	r.Sync()
	d, stop := r.Start(), b.Run(1)
	g.down.Store(true)
	before := d.AwaitStatus("it names the catalog", func(st harness.Status) bool { return strings.Contains(strings.Join(st.Trouble, ""), g.URL) })
	d.AwaitStatus("capture goes on", func(st harness.Status) bool { return st.Cut > before.Cut+2 })
	g.lossy.Store(true)
	g.down.Store(false)
	r.Await("replies are lost", func() bool { return g.commits.Load() > 16 })
	g.lossy.Store(false)
	stop()
	d.Stop()
	r.SyncWithoutBackfill()
	r.Do("verify", "--source", s.URL())
}
