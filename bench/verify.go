package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	verifiedRows = 1_000_000
	// mostVerify is how many times as long as their backfill the comparison of some rows may take.
	mostVerify = 2
)

// verify sets the backfill of a table, to its replica, beside its comparison.
func (b *bench) verify(runs int) error {
	fill := fmt.Sprintf(`USE shop; CREATE TABLE spare SELECT * FROM orders LIMIT %d; UPDATE spare SET id = id + 5000000;
		INSERT INTO orders SELECT * FROM spare; DROP TABLE spare; FLUSH TABLES orders FOR EXPORT`, verifiedRows-finalRows)
	if err := b.server.Exec(fill); err != nil {
		return err
	}
	var backfills, comparisons []measure
	dir := filepath.Join(b.dir, "verify")
	for r := range runs {
		fmt.Fprintf(os.Stderr, "Run %d: backfill and verify\n", r+1)
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		backfill, err := measured(b.millrace(dir, "run", "--until-caught-up", "--include=shop.orders"))
		if err != nil {
			return err
		}
		comparison, err := measured(b.millrace(dir, "verify", "--json"))
		if err != nil {
			return err
		}
		var reply struct{ Tables []struct{ Rows int64 } }
		if err := json.Unmarshal(comparison.output, &reply); err != nil || len(reply.Tables) != 1 {
			return fmt.Errorf("verify printed %s", comparison.output)
		} else if err := expect("rows", reply.Tables[0].Rows, verifiedRows); err != nil {
			return err
		}
		backfills, comparisons = append(backfills, backfill), append(comparisons, comparison)
	}
	wall := func(m measure) float64 { return m.wall.Seconds() }
	ratio := median(comparisons, wall) / median(backfills, wall)
	fmt.Printf("%d rows take %.2f s to backfill and %.2f s to verify, in %d MB: %.2f times as long (target: at most %d).\n", verifiedRows,
		median(backfills, wall), median(comparisons, wall), median(comparisons, func(m measure) int64 { return m.memory })/1e6, ratio, mostVerify)
	if ratio > mostVerify {
		return errors.New("a target was missed")
	}
	return nil
}
