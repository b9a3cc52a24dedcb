package merger

import (
	"context"
	"time"

	"millrace/change"
	"millrace/merger/state"
)

const (
	day = 24 * time.Hour
	// burst is how much unused allowance can be saved up. No day uses more than
	// its own, this, and one batch.
	burst = day / 10
)

// account adds what the warehouse has spent to a shard's progress.
//
// Each load and each byte uses up its share of a day, and the next batch waits
// until the clock has caught up. So the cadence stretches with the number of busy
// tables, and with failures, which count as well.
func (m *Merger) account(p *state.Progress) {
	jobs := m.capabilities.Jobs
	if jobs == nil {
		return
	}
	spent, now := jobs.Spent(), m.Now().UTC()
	share := max(float64(spent.Loads)/float64(jobs.Daily.Loads), float64(spent.Bytes)/float64(jobs.Daily.Bytes))
	if p.Budget != jobs.Daily { // a new budget starts afresh
		p.Budget, p.Pace = jobs.Daily, state.Pace{}
	}
	from := change.Latest(m.pace.Allowed(now), now.Add(-burst))
	if p.Pace != m.stored { // or a wait from before the clock was set back would begin again and again
		m.stored, from = p.Pace, change.Latest(from, p.Allowed(now))
	}
	m.pace = state.Pace{NotBefore: from.Add(time.Duration(share * float64(m.Shard.Count) * float64(day))), Reckoned: now}
	if spent.Pause > 0 {
		m.pace.NotBefore = change.Latest(m.pace.NotBefore, now.Add(spent.Pause))
	}
	m.unrecorded += spent.Bytes
	p.Pace, p.Billed = m.pace, p.Billed+m.unrecorded
}

// rest waits until the quotas allow a batch.
func (m *Merger) rest(ctx context.Context) error {
	p := m.Ledger().Progress
	m.account(&p)
	wait := m.pace.NotBefore.Sub(m.pace.Reckoned)
	if wait <= 0 {
		return nil
	}
	m.Log.Info("the next merge waits, to stay within the warehouse's daily quotas", "wait", wait.Round(time.Second))
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
