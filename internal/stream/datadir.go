package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
)

// DataDir is the folder of one stream's warehouse, lock and notes.
type DataDir string

// Path is a file in the folder.
func (d DataDir) Path(name string) string { return filepath.Join(string(d), name) }

// Lock takes the folder, and makes it if it is not there.
func (d DataDir) Lock(ctx context.Context) (unlock func() error, err error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, unwritable("data-dir", string(d), err)
	}
	// Running takes the lock too, for an instant.
	wait, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := flock.New(d.Path("lock"))
	_, err = lock.TryLockContext(wait, 20*time.Millisecond)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, &change.Problem{Cause: "another Millrace is already running in " + string(d), Fix: "stop it first, or give this one its own --data-dir"}
	case err != nil && ctx.Err() == nil:
		return nil, unwritable("data-dir", string(d), err)
	case err == nil:
		d.removeUnfinished()
	}
	return lock.Close, err
}

// unfinished matches the name that renameio gives one of the folder's files until it is whole. The folder may hold a user's files too.
var unfinished = regexp.MustCompile(`^\.([a-z-]+\.json|api(-read)?-token|paused)\d{15,19}$`)

// removeUnfinished removes what a process was writing when it was killed.
func (d DataDir) removeUnfinished() {
	entries, _ := os.ReadDir(string(d)) // the next start tries again
	for _, e := range entries {
		if unfinished.MatchString(e.Name()) {
			_ = os.Remove(d.Path(e.Name()))
		}
	}
}

// share lets the group reach a bucket or Iceberg tables in the folder, if the settings say so. All else in it stays private.
func (d DataDir) share(cfg *config.Config) error {
	if !cfg.GroupRead {
		return nil
	}
	dirs := []string{string(d)}
	if parent := filepath.Dir(string(d)); cfg.Derived() { // it is in the daemon's
		dirs = append(dirs, parent, filepath.Dir(parent))
	}
	for _, dir := range dirs {
		if err := bucket.LetGroupRead(dir); err != nil {
			return err
		}
	}
	return nil
}

// Running reports whether a daemon holds the folder.
func (d DataDir) Running() (bool, error) {
	lock := flock.New(d.Path("lock"), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free && err == nil, err
}

// remember notes where the stream is stored and how it is run, so that other commands need no flags for that.
func (d DataDir) remember(cfg *config.Config) error {
	place, err := cfg.Place()
	if err != nil {
		return err
	}
	run, err := cfg.Run()
	if err != nil {
		return err
	}
	if err := errors.Join(writeJSON(d.Path("stream.json"), place), writeJSON(d.Path("run.json"), run)); err != nil {
		return unwritable("data-dir", string(d), err)
	}
	return nil
}

// begunFile names the bucket and the prefix of a stream that this folder has seen begun. If the
// bucket is then found empty, its disk is more likely away than a new stream wanted.
const begunFile = "begun.json"

func (d DataDir) hasBegun(cfg *config.Config) bool {
	var where []string
	data, err := os.ReadFile(d.Path(begunFile))
	return err == nil && json.Unmarshal(data, &where) == nil && slices.Equal(where, whereOf(cfg))
}

// hasCaptured is hasBegun for the default bucket too.
func (d DataDir) hasCaptured(cfg *config.Config) bool {
	if cfg.Given("bucket") {
		return d.hasBegun(cfg)
	}
	_, err := os.Stat(filepath.Join(cfg.Bucket, cfg.Prefix.Cuts()))
	return err == nil
}

func (d DataDir) noteBegun(cfg *config.Config) error {
	if !cfg.Given("bucket") || d.hasBegun(cfg) { // the default bucket is here
		return nil
	}
	return writeJSON(d.Path(begunFile), whereOf(cfg))
}

func whereOf(cfg *config.Config) []string {
	place, _ := cfg.Place() // remember has had its error
	return []string{place["bucket"], string(cfg.Prefix)}
}

// LastRun returns the settings that the stream was last run with, and the given source.
func (d DataDir) LastRun(cfg *config.Config) (*config.Config, error) {
	var run map[string][]string
	data, err := os.ReadFile(d.Path("run.json"))
	if err == nil {
		err = json.Unmarshal(data, &run)
	}
	if err != nil {
		return nil, &change.Problem{Cause: string(d) + " holds no stream", Err: err, Fix: "start millrace run first, or name its folder with --data-dir"}
	}
	return cfg.As(run)
}

// Recall adds to the settings where the stream was last stored, unless they say.
func (d DataDir) Recall(cfg *config.Config) (*config.Config, error) {
	var place map[string]string
	data, err := os.ReadFile(d.Path("stream.json"))
	if err == nil {
		err = json.Unmarshal(data, &place)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w", d.Path("stream.json"), err)
	}
	return cfg.At(place)
}

// HasRun reports whether a stream has been run in the folder.
func (d DataDir) HasRun() bool {
	_, err := os.Stat(d.Path("run.json"))
	return err == nil
}

const pausedFile = "paused"

// IsPaused reports whether the operator has paused the folder's stream.
func (d DataDir) IsPaused() bool {
	_, err := os.Stat(d.Path(pausedFile))
	return err == nil
}

// SetPaused lasts through a restart.
func (d DataDir) SetPaused(paused bool) error {
	if paused {
		return errors.Join(os.MkdirAll(string(d), 0o700), renameio.WriteFile(d.Path(pausedFile), nil, 0o600, renameio.WithTempDir(string(d))))
	} else if err := os.Remove(d.Path(pausedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// sourceFile lists the addresses at which capture last reached its source.
const sourceFile = "source.json"

func (d DataDir) noteReached(source config.Source) {
	_ = writeJSON(d.Path(sourceFile), source.Addresses) // without it any address counts as reached
}

// mayHaveReached is false if the source is known to have been elsewhere, so that silence more likely means a wrong address than an outage.
func (d DataDir) mayHaveReached(source config.Source) bool {
	var reached []string
	data, err := os.ReadFile(d.Path(sourceFile))
	return err != nil || json.Unmarshal(data, &reached) != nil ||
		slices.ContainsFunc(source.Addresses, func(address string) bool { return slices.Contains(reached, address) })
}

func writeJSON[T map[string]string | map[string][]string | []string | []Proof | History | Stop | VerifyReport](path string, v T) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
