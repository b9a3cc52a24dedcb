package main

import (
	"errors"
	"fmt"
	"os"
)

const (
	smallTables       = "many small tables"
	firstMerge        = "First merge"
	firstMergeOfTenth = "First merge of a tenth of them"
)

// firstMerges has a new warehouse take the backfills of 10,000 tables of ten rows, and those of every tenth table.
func (b *bench) firstMerges() error {
	count := 10_000
	if b.quick {
		count = 2_000
	}
	create := repeat(count, `CREATE TABLE t%[1]d (id INT PRIMARY KEY, amount DECIMAL(12,2), note VARCHAR(100), created_at DATETIME) TABLESPACE innodb_system;
		INSERT INTO t%[1]d SELECT n, n * 7, MD5(n), NOW() FROM seq WHERE n < 10;`)
	if err := b.quickly(func() error { return b.server.Exec(schema + create) }); err != nil {
		return err
	}
	merge := func(name, pattern string, tables int) contender {
		stream := b.in(name).with("MILLRACE_INCLUDE=" + pattern)
		return contender{name, func() (measure, error) {
			if _, missing := os.Stat(stream.path(captured)); missing != nil {
				if err := execute(stream.millrace(captured, "run", "--until-caught-up", "--only=capture")); err != nil {
					return measure{}, err
				}
			}
			if err := stream.copyBucket(captured, ""); err != nil {
				return measure{}, err
			}
			m, err := measured(stream.millrace(latest, "run", "--until-caught-up", "--only=merge"))
			if err != nil {
				return m, err
			}
			found, err := stream.count("SELECT count(*) FROM information_schema.tables WHERE table_schema = 'shop'")
			rows, again := stream.count(fmt.Sprintf("SELECT count(*) FROM shop.t%d", count-1))
			return m, errors.Join(err, again, expect("tables", found, int64(tables)), expect("rows", rows, 10))
		}}
	}
	return b.race(smallTables, merge(firstMergeOfTenth, "shop.t*9", count/10), merge(firstMerge, "shop.t*", count))
}
