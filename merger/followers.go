package merger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"millrace/internal/bucket"
)

// Several warehouses may follow one bucket. Each leaves a note there of the last cut that it can do without,
// and a cut expires only when all notes allow it. TestRetentionWaitsForTheSlowestWarehouse holds it to that.

const (
	// A note is written again this often, and is ignored once it is older than noteLife.
	noteRenewal, noteLife = 24 * time.Hour, 30 * 24 * time.Hour
	// movedNoteLife is for a note of the same ledger in another place. That is mostly an earlier name of this machine.
	movedNoteLife = 2 * noteRenewal
)

// note is all in its object's name, so that one listing reads every note.
type note struct {
	ledger, place string
	released      int64
	written       int64
}

const noteForm = "%s %s %d %d"

func (n note) name() string {
	return strings.ReplaceAll(fmt.Sprintf(noteForm, n.ledger, n.place, n.released, n.written), " ", "-")
}

func (n note) age(now time.Time) time.Duration { return now.Sub(time.Unix(n.written, 0)) }

func parseNote(name string) (n note, ok bool) {
	_, err := fmt.Sscanf(strings.ReplaceAll(name, "-", " "), noteForm, &n.ledger, &n.place, &n.released, &n.written)
	return n, err == nil
}

// exchangeNotes says that this warehouse can do without the cuts up to one. It returns the last that all can do without.
func (m *Merger) exchangeNotes(ctx context.Context, released int64) (int64, error) {
	folder, now := m.Layout.Warehouses(), m.Now()
	own := note{ledger: m.Ledger().ID(), place: fmt.Sprintf("%.6x", sha256.Sum256([]byte(m.capabilities.ID))), released: released, written: now.Unix()}
	names, err := m.Bucket.List(ctx, folder, "")
	if err != nil {
		return 0, err
	}
	for _, name := range names { // a recent one that says the same will do
		if n, _ := parseNote(strings.TrimPrefix(name, folder)); n == (note{own.ledger, own.place, released, n.written}) && n.age(now) < noteRenewal/2 {
			own = n
		}
	}
	if !slices.Contains(names, folder+own.name()) {
		if err := bucket.Create(ctx, m.Bucket, folder+own.name(), []byte(m.capabilities.ID+"\n")); err != nil && !errors.Is(err, fs.ErrExist) {
			return 0, err
		}
	}
	for i := 0; i < len(names) && err == nil; i++ {
		other, ok := parseNote(strings.TrimPrefix(names[i], folder))
		switch age := other.age(now); {
		case !ok || other == own:
		case other.place == own.place || age > noteLife || other.ledger == own.ledger && age > movedNoteLife:
			err = m.Bucket.Delete(ctx, names[i])
		case other.released < released:
			released = other.released
			m.Log.Debug("files are kept for another warehouse", "note", names[i])
		}
	}
	return released, err
}

// renewNote is for a warehouse that has released no cut for a while. A merger that may not write to the bucket goes on without.
func (m *Merger) renewNote(ctx context.Context) {
	l := m.Ledger()
	if l.Cut == 0 || l.ID() == "" || m.Shard.Index != 1 || m.Now().Sub(m.noted).Abs() < noteRenewal {
		return
	}
	m.noted = m.Now()
	if _, err := m.exchangeNotes(ctx, l.Released); err != nil && ctx.Err() == nil {
		m.noted = m.noted.Add(time.Hour - noteRenewal)
		m.Log.Warn("cannot tell other mergers which files this warehouse needs", "error", err)
	}
}
