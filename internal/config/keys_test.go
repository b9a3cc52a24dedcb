package config

import (
	"fmt"
	"testing"

	"millrace/change"
)

func TestLogicalKeys(t *testing.T) {
	var keys LogicalKeys
	for _, text := range []string{" shop.events ( day ,number ), shop.log_*(id)", `shop.odd\((a\,b, c\))`} {
		if err := keys.Add(text); err != nil {
			t.Fatal(err)
		}
	}
	for table, want := range map[string]string{
		"events": `["day" "number"]`, "_events_gho": `["day" "number"]`, "log_1": `["id"]`, "odd(": `["a,b" "c)"]`, "other": "[]",
	} {
		if got := fmt.Sprintf("%q", keys.Of(change.Name{Schema: "shop", Table: table})); got != want {
			t.Errorf("%s has the key %s, want %s", table, got, want)
		}
	}
	for _, text := range []string{"", "shop.events", "shop.events(day", "number)", "shop.events( )", "shop.events(a) b"} {
		if new(LogicalKeys).Add(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestSeveralHosts(t *testing.T) {
	s, err := ParseSource("mysql://u:p,w@db1, [::1]:3307,db3:1/shop")
	if got := fmt.Sprint(s.Addresses, s.Password, " ", s.Database); err != nil || got != "[db1:3306 [::1]:3307 db3:1]p,w shop" {
		t.Errorf("the source is %s, %v", got, err)
	}
	if _, err := ParseSource("mysql://u:p@db1,"); err == nil {
		t.Error("an empty host was taken")
	}
}

func TestCopiesOfOnlineSchemaChanges(t *testing.T) {
	var all, one Selection
	if all.Exclude.Add("s.secret") != nil || one.Include.Add("s.open") != nil {
		t.Fatal("a pattern was refused")
	}
	for _, table := range []string{"_secret_gho", "_secret_ghc", "_secret_del", "_secret_new", "__secret_new", "_secret_old"} {
		if all.Has(change.Name{Schema: "s", Table: table}) {
			t.Errorf("%s is included", table)
		}
	}
	for table, want := range map[string]bool{"_open_gho": true, "_open_new": true, "_open_del": false, "_other_gho": false} {
		if one.Has(change.Name{Schema: "s", Table: table}) != want {
			t.Errorf("%s: want %v", table, want)
		}
	}
}
