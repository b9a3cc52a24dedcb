package recovery_test

import (
	"strings"
	"syscall"
	"testing"

	"millrace/e2e/harness"
)

func TestStandby(t *testing.T) {
	t.Parallel()
	b := harness.NewBank(harness.MySQL(t, true), 50)
	first := harness.NewReplica(t, b.Source, "--takeover-after=3s")
	first.Sync()
	leader, second := first.Start(), first.Beside(b.Source)
	if o := second.Try(second.RunArgs("--until-caught-up")...); o.Code != 1 || !strings.Contains(o.Stderr, "another Millrace captures this stream") {
		t.Errorf("a run beside it exited %d: %s", o.Code, o.Stderr)
	}
	second.Do("verify", "--source", b.URL())
	standby := second.Launch()
	second.Await("it stands by", func() bool { return second.Status().State == "standby" })
	stop := b.Run(2)
	b.AwaitMore(first, 50)
	harness.Contains(t, second.Do("status", "--check").Stdout, "app.debit")
	if state := second.Status().State; state != "standby" {
		t.Fatalf("beside a live leader it is %s", state)
	}

	// The first is frozen with changes that it has read and not committed.
	leader.Stop()
	standby.AwaitOwnState("running")
	leader = first.Launch("--rotation-interval=1h")
	leader.AwaitOwnState("standby")
	standby.Kill()
	lastOfSecond := first.LatestCut().Number
	leader.AwaitOwnState("running")
	first.Await("it has committed the empty cut of a successor", func() bool { return first.LatestCut().Number > lastOfSecond })
	before := first.Status().Position
	first.Await("it has read more", func() bool { return first.Status().Position != before })
	leader.Signal(syscall.SIGSTOP)
	standby = second.Start()
	b.AwaitMore(second, 50)
	leader.Signal(syscall.SIGCONT)
	second.Await("one of them stands by", func() bool { return first.Status().State == "standby" || second.Status().State == "standby" })
	// Had the first committed what it held, staging would have those changes twice.

	stop()
	for _, r := range []*harness.Replica{first, second} {
		r.BecomesEqual(b.Source, "SELECT count(*) FROM app.journal")
		b.Equal(r)
		b.ExactlyOnce(r)
	}
	leader.Stop()
	standby.Stop()
	first.CommittedFiles()
	first.ExpectBackfills(3)
}

func TestStandbyChecksItsSourceAtOnce(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	first := harness.NewReplica(t, s)
	first.Start()
	second := first.Beside(s)
	harness.Contains(t, second.Try(second.RunArgs("--source=mysql://millrace:wrong@"+s.Address)...).Stderr, "refused the user or password")
}
