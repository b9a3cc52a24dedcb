package config

import (
	"os"
	"strings"
	"testing"
)

func TestWarehousePasswordGoesOnlyToItsOwnServer(t *testing.T) {
	c, err := load(t, `
warehouse: postgres://u@top/db
streams:
  shares: {source: 'mysql://u@a'}
  own: {source: 'mysql://u@b', warehouse: 'postgres://u@other/db'}
`, "MILLRACE_WAREHOUSE_PASSWORD=secret")
	if err != nil {
		t.Fatal(err)
	}
	streams, err := c.Streams()
	if err != nil {
		t.Fatal(err)
	}
	if streams["made"], err = c.Derive("made", map[string]Given{"warehouse": {Items: []string{"postgres://u@other/db"}}}); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]string{"shares": "secret", "own": "", "made": ""} {
		if got := streams[id].Warehouse.Server.Password; got != want {
			t.Errorf("%s has the password %q", id, got)
		}
	}
}

func TestShardsNeedStaging(t *testing.T) {
	_, err := Load(Inputs{File: os.DevNull, Flags: map[string][]string{"staging_retention": {"none"}, "shard": {"1/2"}}})
	if err == nil || !strings.Contains(err.Error(), "cannot be none with shard") {
		t.Errorf("it gives %v", err)
	}
}
