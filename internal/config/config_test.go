package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"millrace/avro"
	"millrace/change"
)

func load(t *testing.T, text string, environment ...string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), DefaultFile)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Inputs{File: path, Environment: environment})
}

func TestDefaults(t *testing.T) {
	const week = 7 * 24 * time.Hour
	c, err := load(t, "")
	if err != nil || c.FileSize != 250_000_000 || c.RotationInterval != 5*time.Second || c.MergeInterval != 5*time.Second ||
		c.FileRetention != week || c.StagingRetention != week || c.Bucket != "millrace-data/bucket" || c.Prefix != "integration/tutorial" ||
		!c.Backfill.Automatic || !c.Capture || !c.Merge || !strings.HasPrefix(c.Listen, "127.0.0.1:") {
		t.Errorf("%+v, %v", c, err)
	}
	if c, err := load(t, "bucket: /mine"); err != nil || c.FileRetention != 0 {
		t.Errorf("a named bucket is not left alone: %+v, %v", c, err)
	}
	if c, err := load(t, "bucket: /mine\nfile_retention: 1.5d"); err != nil || c.FileRetention != 36*time.Hour {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "source: mysql://u:p@s/s#é@db:3307\ninclude:\n  - shop.*\nmerge_interval: 100ms\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{
		clean, windows, "\ufeff" + windows, utf16, strings.TrimSpace(clean), "---\n" + clean + "\n\nexclude:\n---\n",
		"source: 'mysql://u:p%40s%2Fs%23%C3%A9@db:3307/shop'  # prod\nmerge-interval: 100 ms \n",
	} {
		c, err := load(t, text)
		if err != nil || c.Source.Addresses[0] != "db:3307" || c.Source.Password != "p@s/s#é" || c.MergeInterval != 100*time.Millisecond ||
			!c.Tables.Has(change.Name{Schema: "shop", Table: "t"}) || c.Tables.Has(change.Name{Schema: "other", Table: "t"}) {
			t.Errorf("%q: %+v, %v", text, c, err)
		}
	}
}

func TestWordsInAnyCase(t *testing.T) {
	c, err := load(t, "on_drift: Repair\nbackfill: NONE\nonly: Merge\ncompression: None\nlog_format: JSON\nwarehouse: DuckDB")
	if err != nil || !c.VerifyRepair || c.Backfill.Automatic || c.Capture || c.Codec != avro.Uncompressed || !c.LogJSON {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\nmerge_intervall: 5s":            ":2: merge_intervall is not a setting; did you mean merge_interval?",
		"Source: x":                        "did you mean source?",
		"colour: red":                      "millrace init",
		"mysql://u:s3cret@h: x":            "this is not a setting",
		"source:mysql://u:s3cret@h":        "a colon, a space and a value",
		"source: oracle://u:s3cret@h":      "source must be a URL such as",
		"source: mysql://u:s3cret@h:70000": "port",
		"source: mysql://u:s3cret@h?ssl=1": "no options",
		"source: {password: s3cret}":       "plain text",
		"password: *s3cret":                "single quotes",
		"password: !s3cret":                "single quotes",
		"password: &s3cret":                "single quotes",
		"include: *.orders":                "single quotes",
		"include: shop.":                   "schema.table",
		"prefix: a\nprefix: b":             "already set",
		"prefix: ../up":                    "must be a path",
		"prefix: [a, b]":                   "takes one value",
		"merge_interval: 5":                "with a unit",
		"rotation_interval: 99ms":          "at least 100ms",
		"file_size: 250":                   "at least 16kB",
		"file_size: 1,5GB":                 "such as",
		"file_retention: 0":                "forever",
		"backfill: no":                     "auto",
		"replica_table: '{table}'":         "{_metadata_table}",
		"password_file: missing":           "password_file",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
	if _, err := load(t, "", "MILLRACE_EXCLUDE_TABLES=x"); err == nil || !strings.Contains(err.Error(), "is not a setting") {
		t.Errorf("an unknown variable: %v", err)
	}
	if _, err := load(t, "password: #abc\nprefix: p\n"); err == nil || !strings.Contains(err.Error(), "single quotes") {
		t.Errorf("a password that is a comment: %v", err)
	}
	if _, err := load(t, "", "MILLRACE_SORCE=x"); err == nil || !strings.Contains(err.Error(), "did you mean MILLRACE_SOURCE?") {
		t.Errorf("a misspelt variable gave %v", err)
	}
}

func TestPrecedence(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"m.yaml": "prefix: file\nstream_name: file\ndata_dir: data\npassword_file: pw", "pw": "\ufeff p w \r\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := Load(Inputs{
		Environment: []string{"MILLRACE_CONFIG=" + dir + "/m.yaml", "MILLRACE_PREFIX=variable", "MILLRACE_STREAM_NAME=variable", "MILLRACE_PORT=tcp://x"},
		Flags:       map[string][]string{"prefix": {"flag"}},
	})
	if err != nil || c.Prefix != "flag" || c.StreamName != "variable" || c.DataDir != dir+"/data" || c.Source.Password != " p w " {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestPasswords(t *testing.T) {
	for typed, want := range map[string]string{"a@b/c#d?e:f": "a@b/c#d?e:f", "a%40b": "a@b", "100%": "100%", "a@%41": "a@%41", "a+b": "a+b", "": ""} {
		if s, err := ParseSource("mysql://u:" + typed + "@[::1]"); err != nil || s.Password != want || s.String() != "mysql://u@[::1]:3306" {
			t.Errorf("%q gave %#v, %v", typed, s, err)
		}
	}
}

func TestPostgresURLs(t *testing.T) {
	for typed, want := range map[string]string{
		"postgres://u:a@b@h": "postgres://u@h:5432/u ", "PostgreSQL://u:p@a,b:1/my%20db/?sslmode=verify-full": "postgres://u@a:5432,b:1/my%20db verify-identity",
	} {
		if s, err := ParseSource(" " + typed + " "); err != nil || s.URL()+" "+string(s.TLS) != want {
			t.Errorf("%q gave %#v, %v", typed, s, err)
		}
	}
	if _, err := ParseSource("postgres://u@h/db?sslmode=require&sslrootcert=ca"); err == nil {
		t.Error("an option that has no effect was taken")
	}
}

func TestPatterns(t *testing.T) {
	for pattern, want := range map[string]bool{
		"*.*": true, "a?b": true, `a\.b.é[1]`: true, "x.y, *.é*": true, "a.b": false, "A?B": false, "*.é?": false, `*.\*`: false,
	} {
		var ps Patterns
		if err := ps.Add(pattern); err != nil || ps.Match(change.Name{Schema: "a.b", Table: "é[1]"}) != want {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	doc, err := os.ReadFile("../../docs/reference/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range Settings() {
		row := "| `" + s.Key + "` |"
		if s.Default != "" {
			row += " `" + s.Default + "` |"
		}
		if !strings.Contains(string(doc), row) {
			t.Errorf("the manual has no row %s", row)
		}
	}
}

func TestEverySettingHasOneGroup(t *testing.T) {
	var grouped, all []string
	for _, g := range Groups() {
		for _, s := range slices.Concat(g.Common, g.Others) {
			grouped = append(grouped, s.Key)
		}
	}
	for _, s := range Settings() {
		all = append(all, s.Key)
	}
	slices.Sort(grouped)
	slices.Sort(all)
	if !slices.Equal(grouped, all) {
		t.Errorf("the groups have\n%q\nand the settings are\n%q", grouped, all)
	}
}
