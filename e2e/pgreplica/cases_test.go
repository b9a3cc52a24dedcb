package pgreplica_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"millrace/e2e/harness"
)

// quick are the cases that run under -short.
var quick = regexp.MustCompile(`/(times|numbers|arrays|renames)$`)

// follow has verify prove each table. It reads the replica by the way that it was written, so the callers also ask the server for its own text.
func follow(c harness.Case, t *testing.T) (harness.Source, *harness.Replica) {
	if !quick.MatchString(t.Name()) {
		harness.Slow(t)
	}
	return c.Prove(t, harness.NewPostgresReplica)
}

func TestMySQLCases(t *testing.T) {
	t.Parallel()
	harness.EachMySQLCase(t, func(c harness.Case, t *testing.T) { follow(c, t) })
}

// Where a column has its source's type, both servers must print the same values.
func TestPostgresCases(t *testing.T) {
	t.Parallel()
	harness.EachPostgresCase(t, func(c harness.Case, t *testing.T) {
		s, r := follow(c, t)
		const columns = `SELECT attrelid::regclass::text, quote_ident(attname), format_type(atttypid, NULL) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
			WHERE relnamespace::regnamespace::text = 'app' AND relkind = 'r' AND attnum > 0 AND NOT attisdropped`
		const settings = "SET search_path = pg_catalog; SET TimeZone = 'UTC'; SET IntervalStyle = 'postgres'; SET DateStyle = 'ISO'; SET bytea_output = 'hex'; SET extra_float_digits = 1; "
		replicated, err := r.Warehouse.Rows(settings + columns)
		harness.Must(t, err)
		for _, column := range s.Rows(settings + columns) {
			if !slices.ContainsFunc(replicated, func(other []string) bool { return slices.Equal(column, other) }) || !c.Values {
				continue
			}
			query := fmt.Sprintf("%sSELECT DISTINCT %s::text FROM %s WHERE %[2]s IS NOT NULL", settings, column[1], column[0])
			values, err := r.Warehouse.Rows(query + " AND _metadata_original IS NULL")
			harness.Must(t, err)
			source := s.Rows(query)
			for _, value := range values {
				if !slices.ContainsFunc(source, func(other []string) bool { return other[0] == value[0] }) {
					t.Errorf("%s.%s has %.200q, which the source does not", column[0], column[1], value[0])
				}
			}
		}
	})
}

const describe = `SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'app.t'::regclass AND attnum > 0 AND attname NOT LIKE '\_meta%' ORDER BY attnum`

func TestMySQLsTypes(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, d DECIMAL(65,30), e DECIMAL(6,2), f FLOAT, b BLOB, j JSON, day DATE, wall DATETIME(6), span TIME(6));
		INSERT INTO t VALUES (18446744073709551615, -12345678901234567890123456789012345.000000000000000000000000000001, -0.05, 0.1, x'00ff', '{"b": 1.50, "a": [1]}',
		'1969-12-31', '0001-01-01 00:00:00.000001', '-838:59:59')`)
	r := harness.NewPostgresReplica(t, s)
	r.Sync()
	r.ExpectInWarehouse(describe, "numeric(20,0) numeric(65,30) numeric(6,2) real bytea jsonb date timestamp without time zone interval")
	r.ExpectInWarehouse("SELECT id, d, e, f, b, j, day, wall, span FROM app.t", "18446744073709551615:-12345678901234567890123456789012345.000000000000000000000000000001:-0.05:0.1:"+
		`\x00ff:{"a": [1], "b": 1.5}:1969-12-31:0001-01-01 00:00:00.000001:-838:59:59`)
	r.ExpectInWarehouse("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'app.t'::regclass AND contype = 'p'", "PRIMARY KEY (id)")
}

func TestPostgresTypesAndDeletedRows(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(`CREATE TABLE t (id uuid PRIMARY KEY, n numeric, i interval, a int[], w text[], j jsonb, k json);
		INSERT INTO t VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 1.50, '1 mon 25 hours', '{{1,NULL}}', ARRAY['a[1]', 'b"\c', E'\n'], '{"a":1}', '{ "a":1 }')`)
	r := harness.NewPostgresReplica(t, s, "--table-mode=soft-delete")
	r.Sync()
	s.Exec("DELETE FROM t")
	r.SyncWithoutBackfill()
	r.ExpectInWarehouse(describe, "uuid numeric interval integer[] text[] jsonb json")
	r.ExpectInWarehouse(`SELECT n, i, a, w = ARRAY['a[1]', 'b"\c', E'\n'], j, k, _metadata_deleted FROM app.t`, `1.50:1 mon 25:00:00:{{1,NULL}}:true:{"a": 1}:{ "a":1 }:true`)
}
