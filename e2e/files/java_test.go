package files_test

import (
	"flag"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"millrace/e2e/harness"
)

var javaAvro = flag.String("avro-jars", "", "the folder of Apache Avro's Java libraries")

func TestJavaReadsEveryType(t *testing.T) {
	t.Parallel()
	if *javaAvro == "" {
		t.Skip("make check-java runs this")
	}
	s := harness.MySQL(t, true)
	s.Exec(harness.Lenient + "CREATE TABLE kinds (id INT PRIMARY KEY, l BIGINT, u BIGINT UNSIGNED, b BIT(64), f FLOAT, d DOUBLE, `1 price` DECIMAL(65,30), s TEXT CHARACTER SET utf8mb4," +
		"j JSON, raw VARBINARY(9), g POINT, day DATE, at DATETIME(6), ts TIMESTAMP(3) NULL, span TIME(6), zero DATE)")
	const insert = `SET time_zone = '+00:00'; INSERT INTO kinds VALUES (%d, -9223372036854775808, 18446744073709551615, ~0, 0.5, 0.1, -1.25, 'é😀', '{"a": 1}', X'00FF',
		POINT(0, 0), '2024-02-29', '9999-12-31 23:59:59.999999', '2001-09-09 01:46:40.5', '-838:59:59', '2019-02-31'); INSERT INTO kinds (id) VALUES (-%[1]d)`
	s.Exec(harness.Lenient+insert, 1)
	for _, codec := range []string{"snappy", "none"} {
		r := harness.NewReplica(t, s, "--only=capture", "--compression="+codec)
		r.Sync()
		s.Exec(harness.Lenient+insert+"; DELETE FROM kinds WHERE abs(id) = 2", 2)
		r.Sync()
		args := []string{"-Dfile.encoding=UTF-8", "-cp", filepath.Join(*javaAvro, "*"), "../../testdata/java/Read.java"}
		for _, name := range r.Files() {
			args = append(args, r.Path("bucket", name))
		}
		out, err := exec.Command("java", args...).CombinedOutput()
		row := `|-9223372036854775808|18446744073709551615|-1|0.5|0.1|-1.25` + strings.Repeat("0", 28) + `|é😀|{"a": 1}|00ff|000000000101` + strings.Repeat("0", 38) +
			`|2024-02-29T00:00:00Z|9999-12-31T23:59:59.999999Z|2001-09-09T01:46:40.500Z|-3020399000000|null|{"zero":"2019-02-31"}`
		if err != nil || strings.Count(string(out), row+"\n") != 3 || strings.Count(string(out), strings.Repeat("|null", 16)+"\n") != 3 {
			t.Errorf("%s: %v:\n%s", codec, err, out)
		}
	}
}

func TestJavaReadsPostgresTypes(t *testing.T) {
	t.Parallel()
	if *javaAvro == "" {
		t.Skip("make check-java runs this")
	}
	s := harness.Postgres(t)
	s.Exec(harness.EveryPostgresType)
	r := harness.NewReplica(t, s, "--only=capture")
	r.Sync()
	out, err := exec.Command("java", "-Dfile.encoding=UTF-8", "-cp", filepath.Join(*javaAvro, "*"), "../../testdata/java/Read.java", r.Path("bucket", r.Files()[0])).CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	harness.Contains(t, string(out), `|-1.25|1.500|né|{"a": 1}|`, `|19782|3723000000|{"time": 3723000000, "offset": -19800000}|`, `"months": 14, "hours": 72, "micros": 90000000000`, `{"nestedArray": null, "elementValue": 7}`)
}
