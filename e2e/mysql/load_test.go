package mysql_test

import (
	"testing"

	"millrace/e2e/harness"
)

// Row images that leave values out cost neither history nor whole transactions.
func TestPartialRowsUnderLoad(t *testing.T) {
	t.Parallel()
	for image, newReplica := range map[string]harness.NewFunc{"MINIMAL": harness.NewReplica, "NOBLOB": harness.NewPostgresReplica} {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			s := harness.MySQL(t, false)
			b := harness.NewBank(s, 100)
			b.AddDocuments(3000)
			r := newReplica(t, s)
			r.Sync()
			b.Setting = "SET binlog_row_image = '" + image + "'"
			stop := b.Run(3)
			r.KillOften(3, func() { r.Expect(harness.BankTotal, "0") })
			r.Sync()
			r.Expect(harness.BankTotal, "0")
			stop()
			r.Sync()
			b.Equal(r)
			r.Equal(s, "SELECT id, md5(body) FROM app.debit")
			b.ExactlyOnce(r)
			r.ExpectBackfills(3)
		})
	}
}
