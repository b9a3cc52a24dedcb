package api_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"millrace/e2e/harness"
)

func TestEraseSparesWhatIsNotTheStreams(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id")
	s := harness.Serve(t)
	s.CreateProfiles(db)
	erase := func(id string, want int, words string) {
		t.Helper()
		code, text := s.Call("DELETE", "/v1/deletedStreams/"+id, "")
		if harness.Contains(t, text, words); code != want {
			t.Fatalf("erasing %s gives %d: %s", id, code, text)
		}
	}
	s.OK("POST", "/streams?streamId=a", harness.StreamDefinition("shared", "", started))
	s.AwaitRows("a", "SELECT id FROM app.t", "1")
	erase("a", http.StatusNotFound, "no deleted stream")
	s.OK("DELETE", "/streams/a", "")

	// Another stream continues its files.
	s.OK("POST", "/streams?streamId=b&force=true", harness.StreamDefinition("shared", "", started))
	db.Exec("INSERT INTO t VALUES (2)")
	s.AwaitRows("b", "SELECT sum(id) FROM app.t", "3")
	erase("a", http.StatusBadRequest, "the same path")
	s.OK("DELETE", "/streams/b", "")
	erase("a", http.StatusBadRequest, "has written to the stream's bucket since")

	foreign := s.Path("buckets", "local", "shared", "notes.txt")
	harness.Must(t, os.WriteFile(foreign, []byte("mine"), 0o600))
	erase("b", http.StatusOK, "{}")
	erase("a", http.StatusOK, "{}")
	for _, folder := range []string{"buckets", "streams"} {
		harness.Must(t, filepath.WalkDir(s.Path(folder), func(path string, e os.DirEntry, err error) error {
			if err == nil && !e.IsDir() && path != foreign {
				t.Errorf("%s is left", path)
			}
			return err
		}))
	}
	harness.Contains(t, harness.ReadText(t, foreign), "mine")
	s.Stop()
}
