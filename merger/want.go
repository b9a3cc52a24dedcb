package merger

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"millrace/change"
	"millrace/internal/bucket"
)

// Want is a replica's need of a backfill, which the merger has found and capture
// does not know of. It stays in the ledger until one begins after its sequence.
type Want struct {
	Reason   string `json:"reason"`
	Sequence int64  `json:"sequence"`
}

func (w *work) want(reason string, sequence int64) {
	w.Wants = &Want{Reason: reason, Sequence: sequence}
	w.Behind = change.Earliest(w.Behind, w.batch.since)
}

// Wanting counts the shard's tables that wait for a backfill that it has asked for.
func (l *Ledger) Wanting() (count int) {
	for _, t := range l.Tables {
		if t.Wants != nil && t.Stopped == nil && l.Shard.Has(t.Source) {
			count++
		}
	}
	return count
}

// ask leaves capture a request for each want. One that a restart repeats costs a backfill, and no more.
func (m *Merger) ask(ctx context.Context) error {
	asked := map[change.Name]Want{}
	for name, t := range m.Ledger().Tables {
		if t.Wants == nil || t.Stopped != nil || !m.Shard.Has(name) {
			continue
		}
		if asked[name] = *t.Wants; m.asked[name] == *t.Wants {
			continue
		}
		m.Log.Info("asking for a resync", "table", name, "reason", t.Wants.Reason)
		request, _ := json.Marshal(change.Request{Reason: t.Wants.Reason, Tables: []change.Name{name}}) // it always marshals
		err := bucket.Create(ctx, m.Bucket, fmt.Sprintf("%s%.12x.json", m.Layout.Requests(), sha256.Sum256(request)), request)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("ask for a resync of %s: %w", name, err)
		}
	}
	m.asked = asked
	return nil
}
