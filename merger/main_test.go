package merger_test

import (
	"testing"

	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

func TestMain(m *testing.M) {
	mysqltest.PreferMemory()
	defer pgtest.CloseScratch()
	m.Run()
}
