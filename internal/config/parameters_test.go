package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/merger/state"
)

func TestParametersInEveryForm(t *testing.T) {
	pairs := [][2]string{
		{"inputFilePattern", "gs://landing/ds/shop/**"}, {"inputFileFormat", "json"}, {"gcsPubSubSubscription", "projects/p/subscriptions/sub"},
		{"rfcStartDateTime", "1970-01-02T00:00:00.00Z"}, {"outputProjectId", "p"}, {"outputStagingDatasetTemplate", "{_metadata_dataset}_raw"},
		{"outputTableNameTemplate", "{_metadata_table}_{region}"}, {"ignoreFields", "a,b"}, {"mergeFrequencyMinutes", "2"}, {"applyMerge", "false"},
		{"deadLetterQueueDirectory", "gs://other/dlq/"}, {"dlqRetryMinutes", "3"}, {"mergeConcurrency", "7"}, {"useStorageWriteApi", "true"},
		{"javascriptTextTransformGcsPath", "gs://other/f.js"}, {"javascriptTextTransformFunctionName", "f"}, {"javascriptTextTransformReloadIntervalMinutes", "0"},
	}
	format := func(pattern, separator string) string {
		var parts []string
		for _, p := range pairs {
			parts = append(parts, strings.NewReplacer("K", p[0], "V", p[1]).Replace(pattern))
		}
		return strings.Join(parts, separator)
	}
	file := func(text string) Inputs {
		path := filepath.Join(t.TempDir(), "settings")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return Inputs{File: path}
	}
	for form, in := range map[string]Inputs{
		"flag":      {File: os.DevNull, Flags: map[string][]string{"parameters": {format("K=V", ",")}}},
		"separator": {File: os.DevNull, Flags: map[string][]string{"parameters": {"^~^" + format("K=V", "~")}}},
		"variable":  {File: os.DevNull, Environment: []string{"MILLRACE_PARAMETERS=" + format("K=V", ",\n ")}},
		"top":       file(format("K: 'V'", "\n")),
		"json":      file(`{"parameters": {` + format(`"K": "V"`, ",\n\t") + "}}"),
	} {
		c, err := Load(in)
		if err != nil {
			t.Fatalf("%s: %v", form, err)
		}
		if c.Bucket != "gs://landing" || c.Prefix != "ds/shop" || c.Capture || c.Codec != avro.Lines || c.FilesSince.Unix() != 86400 || c.Google.Project != "p" ||
			c.Names.StagingDataset != "{_metadata_schema}_raw" || !slices.Equal(c.Names.Fields(), []string{"{region}"}) || !slices.Equal(c.Ignored, []string{"a", "b"}) ||
			c.MergeInterval != 2*time.Minute || c.Modes.Of(change.Name{}) != state.StagingOnly || c.DLQBucket+" "+c.DLQ != "gs://other dlq/" || c.RetryInterval != 3*time.Minute ||
			c.Google.Concurrency != 7 || c.Transform.File != "gs://other/f.js" || len(c.Notes) != 2 || !strings.Contains(c.Notes[0], "useStorageWriteApi") {
			t.Errorf("%s gave %+v", form, c)
		}
	}
}

func TestRefusedShaping(t *testing.T) {
	for given, want := range map[string]string{
		"parameters applymerge=true":                           "did you mean applyMerge",
		"parameters applyMerge=maybe":                          "applyMerge must be one of true, false",
		"parameters mergeFrequencyMinutes=soon":                "mergeFrequencyMinutes must be a whole number",
		"parameters pythonTextTransformGcsPath=f.py":           "Python",
		"parameters gcsPubSubSubscription=sub":                 "needs inputFilePattern",
		"parameters outputTableNameTemplate={_metadata_tabel}": "outputTableNameTemplate",
		"transform_file f.js":                                  "needs both",
		"table_mode shop.*=hard":                               "soft-delete",
		"compression gzip":                                     "does not go with",
		"exclude_columns users.ssn":                            "schema.table.column",
		"start_position binlog.000001":                         "a file and an offset",
	} {
		key, value, _ := strings.Cut(given, " ")
		if _, err := Load(Inputs{File: os.DevNull, Flags: map[string][]string{key: {value}}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", given, err)
		}
	}
}

func TestEveryParameterIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/guides/migrating.md")
	for _, p := range Parameters() {
		if !strings.Contains(string(manual), "`"+p.Name+"`") {
			t.Errorf("%s is not there (%v)", p.Name, err)
		}
	}
}

func TestRulesFollowOtherNames(t *testing.T) {
	c, err := Load(Inputs{File: os.DevNull, Flags: map[string][]string{
		"exclude_columns": {"shop.users.e-mail*, shop.users.1st.name"}, "transform_file": {"f.js"}, "transform_function": {"f"}, "transform_tables": {"shop.users"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	ghost := change.Name{Schema: "shop", Table: "_users_gho"}
	for column, want := range map[string]bool{"E-Mail": true, "e_mail_2": true, "1st.name": true, "_1st_name": true, "email": false, "1stxname": false} {
		if got := c.Privacy().Of(change.ColumnName{Name: ghost, Column: column}); (got == change.Omitted) != want || !c.Transform.Has(ghost) {
			t.Errorf("%s has the treatment %d", column, got)
		}
	}
}
