//go:build linux

package soak_test

import (
	"os"
	"strings"

	"millrace/e2e/harness"
	"millrace/internal/laketest"
)

func (w *world) startS3() {
	var err error
	w.s3, err = laketest.StartS3()
	harness.Must(w.t, err)
	w.t.Cleanup(func() { w.check(w.s3.Close()) })
	w.env = append(append(w.env, w.s3.Env()...), "MILLRACE_S3_ENDPOINT=http://"+w.proxy("S3", strings.TrimPrefix(w.s3.URL, "http://")))
}

func (w *world) newBucket() string {
	name, err := w.s3.NewBucket()
	harness.Must(w.t, err)
	return "s3://" + name
}

// mergeIntoIceberg gives each stream namespaces of its own in one catalog. PyIceberg reads them.
func (k *soak) mergeIntoIceberg() {
	catalog, err := laketest.StartCatalog()
	harness.Must(k.T, err)
	k.Cleanup(func() { k.check(catalog.Close()) })
	reader, err := laketest.StartReader("pyiceberg", k.s3.Env()...)
	harness.Must(k.T, err)
	k.Cleanup(func() { k.check(reader.Close()) })
	address := "http://" + k.proxy("catalog", strings.TrimPrefix(catalog.URL, "http://"))
	k.witness.Args = append(k.witness.Args, "--bucket="+k.newBucket())
	for i, m := range []*member{k.members[2], k.witness} {
		tables := laketest.Lake{Location: k.newBucket(), Catalog: catalog.URL}
		m.Args = append(m.Args, "--warehouse=iceberg", "--iceberg-location="+tables.Location, "--iceberg-catalog="+address,
			"--replica-dataset="+m.role, "--staging-dataset="+m.role+"_log")
		k.asks[i] = func(sql string) ([][]string, error) {
			return reader.Rows(tables, strings.NewReplacer("replica.", m.role+".", "staging.", m.role+"_log.").Replace(sql))
		}
	}
}

// loseCache may miss a file that is being written.
func (k *soak) loseCache(m *member) {
	if entries, _ := os.ReadDir(m.Path("iceberg-cache")); len(entries) > 0 && os.RemoveAll(m.Path("iceberg-cache")) == nil {
		k.count("caches deleted")
	}
}
