package files_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
)

func TestFilesAreDatastreams(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE pot (id INT PRIMARY KEY, `unit price` INT); INSERT INTO pot VALUES (1, 1)")
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec(`INSERT INTO pot VALUES (2, 2), (3, 3); UPDATE pot SET ` + "`unit price`" + ` = 9 WHERE id = 2;
		SET timestamp = 1500000000; UPDATE pot SET id = 4 WHERE id = 3; SET timestamp = 2100000000; DELETE FROM pot WHERE id = 1`)
	r.Sync()
	r.Do("backfill", "app.pot")
	r.Sync()
	s.Exec("DELETE FROM pot WHERE id = 2")
	r.Sync()

	name := regexp.MustCompile(`^integration/tutorial/app_pot/(\d{4}/\d\d/\d\d/\d\d/\d\d)/[0-9a-f]{40}_mysql-[a-z-]+_\d+_\d+_\d+\.avro$`)
	for _, cut := range r.Cuts() {
		for _, f := range cut.Files {
			if m := name.FindStringSubmatch(f.Name); m == nil || m[1] != cut.Time.UTC().Format("2006/01/02/15/04") {
				t.Errorf("%s is not in the folder of %v", f.Name, cut.Time)
			}
		}
	}
	var got []string
	for _, rec := range r.Records()["pot"] {
		line, err := json.Marshal([]any{
			rec.Envelope["object"], rec.Envelope["read_method"], rec.Meta["primary_keys"],
			harness.Plain(rec.Meta["change_type"]), rec.Deleted(), harness.Plain(rec.Payload["id"]), harness.Plain(rec.Payload["unit_price"]),
		})
		harness.Must(t, err)
		got = append(got, string(line))
	}
	const backfill, log = `["app_pot","mysql-backfill-incremental",["id"],`, `["app_pot","mysql-cdc-binlog",["id"],`
	want := []string{
		backfill + `"INSERT",false,1,1]`, log + `"INSERT",false,2,2]`, log + `"INSERT",false,3,3]`, log + `"UPDATE-INSERT",false,2,9]`,
		log + `"UPDATE-DELETE",true,3,3]`, log + `"UPDATE-INSERT",false,4,3]`, log + `"DELETE",true,1,1]`,
		backfill + `"INSERT",false,2,9]`, backfill + `"INSERT",false,4,3]`, log + `"DELETE",true,2,9]`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("the records are\n%s", strings.Join(got, "\n"))
	}
	r.Expect("SELECT count(DISTINCT _metadata_uuid) FROM app_log.pot_log WHERE _metadata_source_type = 'mysql'", "10")
}

func TestRolloverBySize(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	const limit, fill = 200_000, "INSERT INTO heap SELECT n + %d, CONCAT(SHA2(n, 512), SHA2(-n, 512)) FROM %s"
	s.Exec("CREATE TABLE heap (id INT PRIMARY KEY, pad VARCHAR(256)); "+fill, 0, harness.Numbers(4000))
	r := harness.NewReplica(t, s, "--file-size", "200kB")
	r.Sync()
	s.Exec(fill, 4000, harness.Numbers(4000))
	r.Sync()

	files := map[bool]int{}
	for _, f := range r.CommittedFiles() {
		info, err := os.Stat(r.Path("bucket", f.Name))
		harness.Must(t, err)
		if files[f.Backfill]++; info.Size() != f.Size || f.Size > limit {
			t.Errorf("%s has %d bytes, and its cut says %d", f.Name, info.Size(), f.Size)
		}
	}
	if files[true] < 4 || files[false] < 4 || files[true]+files[false] > 20 {
		t.Errorf("a megabyte each made %d backfill files and %d log files", files[true], files[false])
	}
	if n := len(r.Records()["heap"]); n != 8000 {
		t.Errorf("the files hold %d records", n)
	}
	r.Equal(s, "SELECT id, pad FROM app.heap")
}

func TestFilesByPartitionAndSchema(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE pie (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 3")
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec("INSERT INTO pie SELECT n FROM %s; UPDATE pie SET id = 100 WHERE id = 3; ALTER TABLE pie ADD n INT AS (id) STORED", harness.Numbers(30))
	r.Sync()

	partitions, keys := map[string]int{}, map[bool]string{}
	for _, f := range r.CommittedFiles() {
		partitions[f.Name] = f.Partition
	}
	for _, rec := range r.Records()["pie"] {
		want := int(harness.Plain(rec.Payload["id"]).(int32)) % 3
		if rec.Backfilled() || s.MariaDB { // whose log names no partition
			want = change.NoPartition
		}
		if _, wide := rec.Payload["n"]; partitions[rec.File] != want || wide != rec.Backfilled() {
			t.Errorf("%v is in a file of partition %d", rec.Payload, partitions[rec.File])
		}
		keys[rec.Backfilled()] = rec.Envelope["schema_key"].(string)
	}
	if len(keys) != 2 || keys[true] == keys[false] {
		t.Errorf("the schema keys before and after the change are %v", keys)
	}
}
