package stream

import (
	"errors"
	"os"
	"testing"

	"github.com/google/renameio/v2"
)

func TestLockRemovesOnlyUnfinishedFiles(t *testing.T) {
	dir := DataDir(t.TempDir())
	kept := map[string]bool{}
	for _, name := range []string{holdersFile, resultsFile, pausedFile, "api-token"} {
		pending, err := renameio.NewPendingFile(dir.Path(name), renameio.WithTempDir(string(dir)))
		if err != nil {
			t.Fatal(err)
		}
		defer pending.Close()
		kept[pending.Name()] = false
	}
	for _, name := range []string{holdersFile, ".env", ".notes.json", ".notes.json20270101120000", ".backup1234567890123456"} {
		if err := os.WriteFile(dir.Path(name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		kept[dir.Path(name)] = true
	}
	unlock, err := dir.Lock(t.Context())
	if err != nil {
		t.Fatal(err)
	} else if err := unlock(); err != nil {
		t.Fatal(err)
	}
	for path, want := range kept {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) == want {
			t.Errorf("%s should be kept: %v; stat gives %v", path, want, err)
		}
	}
}
