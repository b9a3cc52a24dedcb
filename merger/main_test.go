package merger_test

import (
	"testing"

	"millrace/internal/mysqltest"
)

func TestMain(m *testing.M) {
	mysqltest.PreferMemory()
	m.Run()
}
