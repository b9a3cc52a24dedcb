//go:build linux

package soak_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"millrace/e2e/harness"
	"millrace/e2e/harness/google"
	"millrace/internal/pgtest"
)

var (
	soakTime     = flag.Duration("soak", 0, "how long TestSoak goes on at least")
	soakKills    = flag.Int("kills", 0, "how many processes it kills at least")
	soakCloud    = flag.Bool("cloud", false, "whether it uses the stand-ins for Google's services")
	soakPostgres = flag.Bool("postgres", false, "whether its source is PostgreSQL")
	soakReplica  = flag.Bool("pgreplica", false, "whether its warehouses are in PostgreSQL")
	soakIceberg  = flag.Bool("iceberg", false, "whether its buckets are in S3, and its warehouses are Iceberg tables there with a REST catalog")
	soakUnstaged = flag.Bool("unstaged", false, "whether the stream that is killed has staging_retention: none")
)

// soak is two streams of one source. One is run by two captures and a merger, which are
// killed and frozen. The other is one process that lives through all else, and must not grow.
type soak struct {
	*testing.T
	*rand.Rand
	*world
	everyday
	members []*member
	witness *member
	// asks run SQL on each stream's warehouse, in which replica. and staging. are its schemas.
	asks [2]func(sql string) ([][]string, error)
	// usage is by the job that a process did at the time.
	usage map[string]*usage

	mu     sync.Mutex
	counts map[string]int
}

// member is a process that is started again whenever it has ended, as a supervisor would.
type member struct {
	*harness.Replica
	role   string
	daemon *exec.Cmd
	ended  chan struct{}
	logged int       // the length of the log at its start
	thaw   time.Time // until which it is left dead or frozen
}

// leads reports whether the process that runs now has followed the log since it last lost the lease.
func (m *member) leads() bool {
	log := m.Log.String()[m.logged:]
	return m.daemon != nil && strings.LastIndex(log, following) > max(strings.LastIndex(log, fenced), strings.LastIndex(log, "standing by"))
}

func (k *soak) count(what string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.counts[what]++
}

func (k *soak) counted(what string) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.counts[what]
}

func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("make soak runs this")
	}
	k := &soak{T: t, Rand: rand.New(rand.NewPCG(*harness.FirstSeed, 0)), counts: map[string]int{}, usage: map[string]*usage{}}
	k.world = newWorld(t)
	harness.NewBank(k.primary(), 2000)
	k.primary().Exec("CREATE TABLE churn (id INT PRIMARY KEY, n INT); INSERT INTO churn SELECT id, 0 FROM debit")
	k.createEveryday()
	k.cast()

	ctx, stop := context.WithCancel(t.Context())
	var work sync.WaitGroup
	defer work.Wait()
	defer stop()
	for i, job := range []func(*rand.Rand) time.Duration{k.transfer, k.transfer, k.define, k.watch, k.live} {
		work.Go(func() {
			for random := rand.New(rand.NewPCG(*harness.FirstSeed, uint64(i+1))); ctx.Err() == nil; {
				time.Sleep(job(random))
			}
		})
	}
	began := time.Now()
	k.storm(func() bool { return time.Since(began) < *soakTime || k.counted("kills") < *soakKills })
	took := time.Since(began)
	stop()
	work.Wait()
	if !t.Failed() {
		k.judge()
	}
	for _, what := range slices.Sorted(maps.Keys(k.counts)) {
		t.Logf("%8d %s", k.counts[what], what)
	}
	t.Logf("seed %d, %v", *harness.FirstSeed, took.Round(time.Second))
}

func (k *soak) cast() {
	join := func(role string, args ...string) *member {
		r := harness.NewReplica(k.T, k.primary(), append(args, "--source", k.sourceURL(), "--exclude=app.pulse", "--takeover-after=3s", "--warehouse-memory=128MB",
			"--rotation-interval=500ms", "--merge-interval=500ms", "--file-retention=1m", "--backfill-chunk-rows=200", "--backfill-rows-per-second=2000")...)
		dir, err := os.MkdirTemp(k.disk, role)
		harness.Must(k.T, err)
		r.Dir, r.Env, r.Timeout = dir, slices.Clone(k.env), 10*harness.Timeout
		return &member{Replica: r, role: role}
	}
	shared := []string{"--bucket=" + filepath.Join(k.disk, "bucket")}
	inCloud := func(p google.Project) []string {
		return append(p.Replica(k.primary()).Args, "--bucket=gs://"+p.Bucket, "--topic="+p.ID, "--subscription="+p.ID, "--bigquery-daily-loads=100000000")
	}
	if k.project.Cloud != nil {
		shared = inCloud(k.project)
	} else if *soakIceberg {
		shared = []string{"--bucket=" + k.newBucket()}
	}
	if *soakUnstaged {
		shared = append(shared, "--staging-retention=none")
	}
	k.members = []*member{
		join("capture", append(shared, "--only=capture")...), join("capture", append(shared, "--only=capture")...), join("merge", append(shared, "--only=merge")...),
	}
	k.witness = join("witness")
	k.asks = [2]func(string) ([][]string, error){k.members[2].ask, k.witness.ask}
	if p := k.project; p.Cloud != nil {
		own := google.Project{Cloud: p.Cloud, T: k.T, ID: p.Name()}
		k.witness.Args = append(append(k.witness.Args, inCloud(own)[2:]...), "--merge-interval=10s", "--rotation-interval=2s")
		for i, p := range []google.Project{p, own} {
			m := []*member{k.members[2], k.witness}[i]
			m.Do(append([]string{"setup"}, m.Args...)...)
			k.asks[i] = func(sql string) ([][]string, error) {
				return p.Cloud.Rows(k.Context(), strings.NewReplacer("replica.", p.ID+".", "staging.", p.ID+"_log.").Replace(sql))
			}
		}
	}
	if *soakReplica {
		for i, m := range []*member{k.members[2], k.witness} {
			database := pgtest.NewScratch(k.T)
			m.Args, m.Env = append(m.Args, "--warehouse="+database.URL()), append(m.Env, "MILLRACE_WAREHOUSE_PASSWORD="+pgtest.Password)
			k.asks[i] = func(sql string) ([][]string, error) {
				return database.Rows("SET lock_timeout = '5s';" + schemas.Replace(sql)) // a frozen merger may be altering the table
			}
		}
	}
	if *soakIceberg {
		k.mergeIntoIceberg()
	}
	for _, m := range k.all()[1:] { // so that every transfer is in the log that they read
		m.Sync()
	}
}

func (k *soak) all() []*member { return append(slices.Clone(k.members), k.witness) }

var schemas = strings.NewReplacer("replica.", "app.", "staging.", "app_log.")

// ask gives up on a daemon that is frozen.
func (m *member) ask(sql string) ([][]string, error) {
	cmd := m.Command("query", "--format=jsonl", schemas.Replace(sql))
	var out strings.Builder
	cmd.Stdout = &out
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil {
		return nil, err
	}
	return harness.ParseResult(m.T, out.String()).Rows, nil
}

// transfer may fail, or work and not hear of it. The source's counters say how many there were.
func (k *soak) transfer(random *rand.Rand) time.Duration {
	clock, flipped := fmt.Sprintf("SET timestamp = UNIX_TIMESTAMP() + %d;", k.sourceAhead.Load()), "1 - n"
	if *soakPostgres { // whose sessions cannot set the time of their commits
		clock, flipped = "", "1 - n::int"
	}
	err := k.write(fmt.Sprintf(`%[4]s BEGIN;
		UPDATE debit SET balance = balance - %[1]d, version = version + 1 WHERE id = %[2]d;
		UPDATE credit SET balance = balance + %[1]d, version = version + 1 WHERE id = %[3]d;
		INSERT INTO journal VALUES (%[1]d); UPDATE churn SET n = %[5]s WHERE id = %[2]d; COMMIT`,
		1+random.IntN(5), 1+random.IntN(2000), 1+random.IntN(2000), clock, flipped))
	if err == nil {
		k.count("transfers")
	}
	return 20 * time.Millisecond
}

// define alters debit in place, has credit and journal backfilled, and gives churn what costs a resync.
func (k *soak) define(random *rand.Rand) time.Duration {
	statements := []string{
		"ALTER TABLE debit ADD extra INT DEFAULT 7 AFTER id", "ALTER TABLE debit DROP extra", "ALTER TABLE debit MODIFY version BIGINT NOT NULL",
		"ALTER TABLE churn MODIFY n CHAR(1)", "ALTER TABLE churn MODIFY n INT", "RENAME TABLE churn TO other, other TO churn",
		"CREATE TABLE passing SELECT * FROM credit WHERE id < 9", "DROP TABLE passing", "FLUSH BINARY LOGS",
	}
	if *soakPostgres { // whose log, read late, cannot tell a column that was dropped and added again
		statements = []string{
			fmt.Sprintf("ALTER TABLE debit ADD extra%d INT DEFAULT 7", random.IntN(20)), "ALTER TABLE debit RENAME extra0 TO spare", "ALTER TABLE debit RENAME spare TO extra0",
			"ALTER TABLE churn ALTER n TYPE CHAR(1)", "ALTER TABLE churn ALTER n TYPE INT USING 1 - n::int", "ALTER TABLE churn RENAME TO other; ALTER TABLE other RENAME TO churn",
			"CREATE TABLE passing AS SELECT * FROM credit WHERE id < 9", "DROP TABLE passing", "VACUUM FULL credit", "RESET ROLE; SELECT pg_switch_wal()",
		}
	}
	if random.IntN(3) > 0 {
		if k.write(statements[random.IntN(len(statements))]) == nil {
			k.count("statements of DDL")
		}
	} else if m := []*member{k.members[0], k.members[1], k.witness}[random.IntN(3)]; m.Try("backfill", []string{"app.credit", "app.journal"}[random.IntN(2)]).Code == 0 {
		k.count("backfills asked for")
	}
	if *soakCloud {
		return 20 * time.Second
	}
	return 4 * time.Second
}

var looks = [2]string{"looks at the total", "looks at the witness's total"}

const soakTotal = "SELECT (SELECT SUM(balance) FROM replica.debit) + (SELECT SUM(balance) FROM replica.credit)"

func (k *soak) watch(*rand.Rand) time.Duration {
	for i, ask := range k.asks {
		if rows, err := ask(soakTotal); err != nil {
			continue
		} else if k.count(looks[i]); rows[0][0] != "0" {
			k.Errorf("a reader saw a total of %s", rows[0][0])
		}
	}
	return time.Second
}

// greedy queries want more memory, or more disk, than there is.
var greedy = []string{
	"SELECT max(length(l)) FROM (SELECT a.id, string_agg(repeat(b.id::VARCHAR, 1000), ',') l FROM replica.debit a, replica.credit b GROUP BY 1)",
	"SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY md5(a.id || ' ' || b.id || r.range)) n FROM replica.debit a, replica.credit b, range(1000) r)",
}

// queryGreedily has each warehouse in a file fail such queries, for as long as a pause.
func (k *soak) queryGreedily(pause func()) {
	var over atomic.Bool
	var askers sync.WaitGroup
	for _, m := range []*member{k.members[2], k.witness} {
		for _, query := range greedy {
			askers.Go(func() {
				for ; !over.Load() && !*soakCloud && !*soakReplica && !*soakIceberg; time.Sleep(100 * time.Millisecond) {
					if _, err := m.ask(query); err == nil {
						k.Errorf("%s is not greedy enough", query)
					}
				}
			})
		}
	}
	pause()
	over.Store(true)
	askers.Wait()
}

// storm has one trouble after another befall the world, and kills and freezes all the while.
func (k *soak) storm(goOn func() bool) {
	var troubles sync.WaitGroup
	var over atomic.Bool
	troubles.Go(func() {
		random, all := rand.New(rand.NewPCG(*harness.FirstSeed, 99)), k.troubles()
		for {
			for _, i := range random.Perm(len(all)) {
				if time.Sleep(time.Duration(5+random.IntN(10)) * time.Second); over.Load() {
					return
				}
				all[i].befall(func() { time.Sleep(time.Duration(2+random.IntN(all[i].seconds)) * time.Second) })
				k.count(all[i].name)
			}
		}
	})
	defer troubles.Wait()
	defer over.Store(true)
	for goOn() && !k.Failed() {
		k.supervise()
		time.Sleep(time.Duration(500+k.IntN(5000)) * time.Millisecond)
		k.supervise()
		switch m := k.members[k.IntN(len(k.members))]; {
		case m.daemon == nil:
		case m.role == "capture" && m.leads() && k.IntN(4) == 0:
			k.depose(m)
		case k.IntN(5) > 0:
			_ = m.daemon.Process.Kill()
			<-m.ended
			m.daemon, m.thaw = nil, time.Now().Add(time.Duration(k.IntN(3))*4*time.Second)
			if k.count("kills"); *soakIceberg && k.IntN(3) == 0 {
				k.loseCache(m)
			}
		case m.daemon.Process.Signal(syscall.SIGSTOP) == nil:
			m.thaw = time.Now().Add(time.Duration(k.IntN(10)) * time.Second)
			k.count("freezes")
		}
	}
	for _, m := range k.members {
		m.thaw = time.Time{}
	}
}

// depose freezes the leading capture until the other has taken over, and kills nothing until it has found that out.
// Random freezes seldom do both. An outage can prevent either, so it gives up after a while.
func (k *soak) depose(leader *member) {
	const patience = 15 * time.Second
	logs := func(m *member, text string) bool {
		from := len(m.Log.String())
		for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(500 * time.Millisecond) {
			if k.supervise(); strings.Contains(m.Log.String()[from:], text) {
				return true
			}
		}
		return false
	}
	standby := k.members[1-slices.Index(k.members, leader)]
	_ = leader.daemon.Process.Signal(syscall.SIGSTOP)
	leader.thaw, standby.thaw = time.Now().Add(patience), time.Time{}
	k.count("freezes")
	tookOver := logs(standby, takingOver)
	if leader.thaw = (time.Time{}); tookOver {
		k.count("takeovers from a frozen leader")
		logs(leader, fenced)
	}
}

// mayEnd is all that a process may end by itself for, and only before it has begun its work.
var mayEnd = regexp.MustCompile(`(?i)millrace: .*no space left on device`)

// following marks the beginning of that work in the log. The verdict fails if it never appears.
const following = "following the log"

// What the two captures log when the lease passes from one to the other.
const takingOver, fenced = "taking over the stream", "fenced: "

func (k *soak) supervise() {
	for _, m := range k.all() {
		select {
		case <-m.ended:
			if log := m.Log.String()[m.logged:]; m.daemon != nil && (!mayEnd.MatchString(log) || strings.Contains(log, following)) {
				k.Errorf("%s has ended with %v:\n%s", m.role, m.daemon.ProcessState, log[max(0, len(log)-3000):])
			}
			m.daemon = nil
		default:
		}
		if time.Now().Before(m.thaw) {
			continue
		} else if m.daemon == nil {
			d, ended := m.Command(m.RunArgs()...), make(chan struct{})
			m.daemon, m.ended, m.logged, m.thaw, d.Stderr = d, ended, len(m.Log.String()), time.Time{}, &m.Log
			harness.Must(k.T, d.Start())
			go func() { _ = d.Wait(); close(ended) }()
			k.Cleanup(func() { _ = d.Process.Kill(); <-ended })
		} else {
			_ = m.daemon.Process.Signal(syscall.SIGCONT)
			k.sample(m)
		}
	}
}
