package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"millrace/change"
	"millrace/internal/laketest"
)

const (
	toIceberg    = "Millrace to Iceberg"
	mergeIceberg = "Merging the files, into Iceberg"
	sparkMerge   = "Spark's MERGE INTO of the files"
	inIceberg    = ", in Iceberg"
)

const icebergWarehouse = "MILLRACE_WAREHOUSE=iceberg"

// ofIceberg merges into Iceberg tables, in data directories of its own.
func (b *bench) ofIceberg() *bench { return b.in("iceberg").with(icebergWarehouse) }

func (b *bench) intoIceberg(w workload) (measure, error) {
	into := b.with(icebergWarehouse)
	return into.equal(func() (measure, error) { return into.followAnew(w) })()
}

// mergeIntoIceberg begins where Spark does, at the captured files.
func (b *bench) mergeIntoIceberg(w workload) (measure, error) {
	if err := cmp.Or(b.capture(w, captured), b.copyBucket(captured, "")); err != nil {
		return measure{}, err
	}
	into := b.with(icebergWarehouse)
	return into.equal(func() (measure, error) {
		m, err := measured(into.millrace(latest, "run", "--until-caught-up", "--only=merge"))
		if err != nil {
			return m, err
		}
		return m, execute(into.millrace(latest, "run", "--until-caught-up")) // or verify would wait for capture
	})()
}

// mergeInWarmSpark keeps Spark running, and counts neither its start nor its first MERGE, which takes up to twice as long as later ones.
func (b *bench) mergeInWarmSpark(w workload) (m measure, err error) {
	if b.spark == nil {
		if b.spark, err = laketest.StartReader("spark"); err != nil {
			return m, err
		} else if _, err := b.mergeInSpark(w); err != nil {
			return m, err
		}
	}
	return b.mergeInSpark(w)
}

// mergeInSpark has Spark apply the captured files to an empty table, with position deletes and no staging. Only the MERGE is timed.
func (b *bench) mergeInSpark(w workload) (m measure, err error) {
	if err := cmp.Or(b.capture(w, captured), os.RemoveAll(b.path("spark"))); err != nil {
		return m, err
	}
	run := func(sql string) (rows [][]string) {
		if err == nil {
			rows, err = b.spark.Rows(laketest.Lake{Location: b.path("spark")}, sql)
		}
		return rows
	}
	files := filepath.Join(b.path(captured), "bucket", change.DefaultPrefix, "shop_orders")
	run("CREATE OR REPLACE TEMPORARY VIEW files USING avro OPTIONS (path '" + files + "', recursiveFileLookup 'true')")
	const changes = `SELECT CAST(payload.id AS DECIMAL(20)) id, payload.customer_id, payload.status, payload.total, payload.weight, payload.email, payload.note, payload.attrs,
		payload.created_at, payload.updated_at, source_metadata.sequence, source_metadata.is_deleted FROM files`
	run("CREATE TABLE shop.orders USING iceberg TBLPROPERTIES ('write.merge.mode' = 'merge-on-read', 'write.parquet.compression-codec' = 'snappy') AS " + changes + " LIMIT 0")
	began := time.Now()
	run(`MERGE INTO shop.orders r USING (SELECT * EXCEPT (n) FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY sequence DESC) n FROM (` + changes + `)) WHERE n = 1) s
		ON r.id = s.id WHEN MATCHED AND s.is_deleted THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED AND NOT s.is_deleted THEN INSERT *`)
	m.wall = time.Since(began)
	rows := run("SELECT count(*) FROM shop.orders")
	if err != nil {
		return m, err
	}
	count, _ := strconv.ParseInt(rows[0][0], 10, 64) // 0 is never wanted
	return m, expect("rows", count, ordersLeft)
}
