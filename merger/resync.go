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
	"millrace/merger/state"
)

// askForResyncs leaves capture a request for each table that needs one. A request that a restart repeats costs a backfill, and no more.
func (m *Merger) askForResyncs(ctx context.Context) error {
	asked := map[change.Name]state.Resync{}
	for name, t := range m.Ledger().Tables {
		if t.Resync == nil || t.Stopped != nil || !m.Shard.Has(name) {
			continue
		}
		asked[name] = *t.Resync
		if m.asked[name] == *t.Resync {
			continue
		}
		m.Log.Info("asking for a resync", "table", name, "reason", t.Resync.Reason)
		request, _ := json.Marshal(change.Request{Reason: t.Resync.Reason, Tables: []change.Name{name}}) // it always marshals
		err := bucket.Create(ctx, m.Bucket, fmt.Sprintf("%s%.12x.json", m.Layout.Requests(), sha256.Sum256(request)), request)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("ask for a resync of %s: %w", name, err)
		}
	}
	m.asked = asked
	return nil
}
