package harness

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"millrace/change"
)

// BackfilledRows is how many rows of a table's running backfill the latest cut has.
func (r *Replica) BackfilledRows(table string) int64 {
	if cuts := r.Cuts(); len(cuts) > 0 {
		for _, p := range cuts[len(cuts)-1].Checkpoint.Pending {
			if p.Table.Table == table && p.Backfill != nil {
				return p.Backfill.Rows
			}
		}
	}
	return 0
}

// bucket is the folder that Args make the bucket.
func (r *Replica) bucket() string {
	folder := r.option("--bucket")
	switch {
	case folder == "":
		return r.Path("bucket")
	case strings.HasPrefix(folder, "gs://"):
		r.T.Fatalf("the harness reads cuts only from a folder, not from %s", folder)
	case !filepath.IsAbs(folder):
		return filepath.Join(r.Dir, folder)
	}
	return folder
}

// Cuts returns the cuts in the bucket, in order. It goes by --bucket and --prefix in Args.
func (r *Replica) Cuts() (cuts []change.Cut) {
	r.T.Helper()
	layout := change.Layout(cmp.Or(r.option("--prefix"), change.DefaultPrefix))
	paths, err := filepath.Glob(filepath.Join(r.bucket(), layout.Cuts(), "*.json"))
	Must(r.T, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if os.IsNotExist(err) { // a running daemon has just expired it
			continue
		}
		Must(r.T, err)
		var cut change.Cut
		Must(r.T, json.Unmarshal(data, &cut))
		cuts = append(cuts, cut)
	}
	return cuts
}

// LatestCut fails the test if there is none.
func (r *Replica) LatestCut() change.Cut {
	r.T.Helper()
	cuts := r.Cuts()
	if len(cuts) == 0 {
		r.T.Fatalf("there is no cut in %s", r.bucket())
	}
	return cuts[len(cuts)-1]
}

// CommittedFiles returns the files that the cuts name, and asserts that the bucket has no others.
func (r *Replica) CommittedFiles() (files []change.File) {
	r.T.Helper()
	var names []string
	for _, cut := range r.Cuts() {
		for _, f := range cut.Files {
			files, names = append(files, f), append(names, f.Name)
		}
	}
	if stored := r.Files(); !slices.Equal(slices.Sorted(slices.Values(stored)), slices.Sorted(slices.Values(names))) {
		r.T.Fatalf("the bucket holds %d files, and its cuts name %d", len(stored), len(names))
	}
	return files
}

// Schemas are those of the latest cut.
func (r *Replica) Schemas() (tables []*change.Table) {
	data, err := os.ReadFile(filepath.Join(r.bucket(), r.LatestCut().Schemas))
	Must(r.T, err)
	Must(r.T, json.Unmarshal(data, &tables))
	return tables
}
