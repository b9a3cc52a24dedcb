//go:build linux

package soak_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"millrace/e2e/harness"
	"millrace/e2e/harness/google"
	"millrace/internal/laketest"
)

// world is all that surrounds the processes of a soak.
type world struct {
	t *testing.T
	// servers are the primary and its replica. Writers share change.
	servers [2]harness.Source
	change  sync.RWMutex
	proxies map[string]*toxiproxy.Proxy
	project google.Project
	s3      *laketest.S3
	// disk is a small file system that holds every data directory.
	disk        string
	env         []string
	setClock    func(time.Duration)
	sourceAhead atomic.Int64
}

// smallDisk is a folder that is a file system of its own.
func smallDisk(t *testing.T, size string) string {
	disk := t.TempDir()
	if err := syscall.Mount("soak", disk, "tmpfs", 0, "size="+size); err != nil {
		t.Fatalf("the Makefile gives it the right to mount a disk that it can fill: %v", err)
	}
	t.Cleanup(func() { harness.Must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	return disk
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, proxies: map[string]*toxiproxy.Proxy{}, disk: smallDisk(t, "1g")}
	if *soakPostgres {
		w.servers[0] = harness.OwnPostgres(t)
	} else {
		w.servers[0] = harness.OwnMySQL(t, true, "--server-id=1")
		w.servers[1] = w.servers[0].Follower(2)
	}
	w.proxy("source", w.servers[0].Addr())
	clock := &harness.Replica{T: t}
	w.setClock = clock.Clock()
	if w.env = clock.Env; *soakCloud {
		w.project = google.NewProject(t)
		w.env = append(w.env, w.project.Env...)
		for name, address := range map[string]string{"STORAGE": w.project.Storage, "PUBSUB": w.project.PubSub, "BIGQUERY": w.project.BigQuery} {
			w.env = append(w.env, "MILLRACE_"+name+"_EMULATOR="+w.proxy(name, address))
		}
	}
	if *soakIceberg {
		w.startS3()
	}
	return w
}

func (w *world) proxy(name, upstream string) string {
	p := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), name, "127.0.0.1:0", upstream)
	harness.Must(w.t, p.Start())
	w.t.Cleanup(p.Stop)
	w.proxies[name] = p
	return p.Listen
}

func (w *world) sourceURL() string {
	return strings.Replace(w.primary().URL(), w.primary().Addr(), w.proxies["source"].Listen, 1)
}

func (w *world) primary() harness.Source { return w.servers[0] }

func (w *world) write(script string) error {
	w.change.RLock()
	defer w.change.RUnlock()
	return w.primary().TryExec(script)
}

// trouble begins, lasts for a pause of up to some seconds, and ends.
type trouble struct {
	name    string
	seconds int
	befall  func(pause func())
}

func (k *soak) troubles() []trouble {
	all := []trouble{
		{"restarts of the source", 5, k.restart(syscall.SIGTERM)},
		{"crashes of the source", 5, k.restart(syscall.SIGKILL)},
		{"cut connections", 5, k.outage("source")},
		{"slowed connections", 15, k.poison("source", `"type": "latency", "attributes": {"latency": 150, "jitter": 150}`)},
		{"black holes", 60, k.poison("source", `"type": "timeout", "attributes": {"timeout": 0}`)},
		{"full disks", 15, k.fillDisk},
		{"greedy queries", 15, k.queryGreedily},
		{"steps of the clocks forwards", 15, k.stepClocks(24 * time.Hour)},
		{"steps of the clocks backwards", 15, k.stepClocks(-24 * time.Hour)},
	}
	if !*soakPostgres { // whose failover costs a resync, so that staging would lack changes
		all = append(all, trouble{"failovers", 3, k.failOver})
	}
	if *soakCloud {
		all = append(all, trouble{"outages of the bucket", 30, k.outage("STORAGE")}, trouble{"outages of Pub/Sub", 30, k.outage("PUBSUB")},
			trouble{"outages of BigQuery", 30, k.outage("BIGQUERY")})
	}
	if *soakIceberg {
		all = append(all, trouble{"outages of S3", 20, k.outage("S3")}, trouble{"outages of the catalog", 20, k.outage("catalog")},
			trouble{"losses of the caches in use", 1, func(func()) { k.loseCache(k.members[2]); k.loseCache(k.witness) }})
	}
	return all
}

func (w *world) check(err error) {
	if w.t.Helper(); err != nil {
		w.t.Error(err)
	}
}

func (w *world) restart(signal syscall.Signal) func(func()) {
	return func(pause func()) {
		if server := w.primary().Postgres; server != nil {
			server.Stop(map[syscall.Signal]syscall.Signal{syscall.SIGTERM: syscall.SIGINT, syscall.SIGKILL: syscall.SIGQUIT}[signal])
			pause()
			w.check(server.Start())
			return
		}
		w.check(syscall.Kill(w.primary().PID(), signal)) // while the writers are at work
		w.change.Lock()
		defer w.change.Unlock()
		w.primary().Stop(signal)
		pause()
		w.check(w.primary().Start())
	}
}

// failOver loses no transaction. The address leads to the replica, which the old primary then follows.
func (w *world) failOver(pause func()) {
	w.change.Lock()
	defer w.change.Unlock()
	old, next, p := w.servers[0], w.servers[1], w.proxies["source"]
	w.check(next.Server.Exec("STOP REPLICA; START REPLICA")) // it may be waiting to connect again
	next.CatchUp(old)
	p.Stop()
	pause()
	next.Promote()
	host, port, _ := net.SplitHostPort(next.Address)
	w.check(old.Server.Exec(fmt.Sprintf(`CHANGE REPLICATION SOURCE TO source_host = '%s', source_port = %s, source_user = 'root',
		source_auto_position = 1, get_source_public_key = 1; START REPLICA`, host, port)))
	w.servers = [2]harness.Source{next, old}
	w.check(p.Update(&toxiproxy.Proxy{Listen: p.Listen, Upstream: next.Address, Enabled: true}))
}

func (w *world) outage(name string) func(func()) {
	return func(pause func()) {
		w.proxies[name].Stop()
		pause()
		w.check(w.proxies[name].Start())
	}
}

func (w *world) poison(name, toxic string) func(func()) {
	return func(pause func()) {
		_, err := w.proxies[name].Toxics.AddToxicJson(strings.NewReader(`{"name": "it", ` + toxic + `}`))
		w.check(err)
		pause()
		w.check(w.proxies[name].Toxics.RemoveToxic(w.t.Context(), "it"))
	}
}

func (w *world) fillDisk(pause func()) {
	ballast, err := os.Create(filepath.Join(w.disk, "ballast"))
	w.check(err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = ballast.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		w.check(err)
	}
	pause()
	w.check(errors.Join(ballast.Close(), os.Remove(ballast.Name())))
}

// stepClocks moves Millrace's one way, and the times in the source's log the other.
func (w *world) stepClocks(ahead time.Duration) func(func()) {
	return func(pause func()) {
		w.setClock(ahead)
		w.sourceAhead.Store(-int64(ahead.Seconds()))
		pause()
		w.setClock(0)
		w.sourceAhead.Store(0)
	}
}
