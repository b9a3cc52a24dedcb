package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"
)

// Queries that want more than any machine has, of the table that NewGrowing makes.
const (
	// GreedyJoin takes memory that DuckDB counts and cannot spill.
	GreedyJoin = "SELECT max(length(l)) FROM (SELECT a.id, string_agg(b.v, ',') l FROM app.t a JOIN app.t b ON a.g = b.g GROUP BY 1)"
	// GreedyText takes memory that DuckDB does not count.
	GreedyText = "SELECT max(length(repeat(v, 100000000))) FROM app.t"
	// GreedySort spills until the disk is full.
	GreedySort = "SELECT count(*) FROM (SELECT row_number() OVER (ORDER BY md5(a.v || b.v), a.v, b.v) n FROM app.t a, app.t b, range(1000)) WHERE n % 2 = 0"
)

// Growing is a MySQL table app.t of 16,000 rows, which gains 4,000 every half second.
type Growing struct {
	Source
	rows int
}

// NewGrowing creates the table.
func NewGrowing(s Source) *Growing {
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, g INT, v VARCHAR(40))")
	g := &Growing{Source: s}
	Must(s.T, g.add(16_000))
	return g
}

func (g *Growing) add(rows int) error {
	defer func() { g.rows += rows }()
	return g.TryExec(fmt.Sprintf("INSERT INTO t SELECT n + %d, n %% 2, uuid() FROM %s", g.rows, Numbers(rows)))
}

// Grow inserts until stop is called.
func (g *Growing) Grow() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var inserting sync.WaitGroup
	inserting.Go(func() {
		for ticks := time.Tick(500 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if err := g.add(4000); err != nil {
				g.T.Errorf("an insert failed: %v", err)
				return
			}
		}
	})
	stop = func() { cancel(); inserting.Wait() }
	g.T.Cleanup(stop)
	return stop
}

// Whole waits until the replica has caught up. It then asserts that the replica and staging have each row once, and that verify agrees.
func (g *Growing) Whole(r *Replica) {
	g.T.Helper()
	r.BecomesEqual(g.Source, "SELECT count(*) FROM app.t")
	for _, table := range []string{"app.t", "app_log.t_log"} {
		r.Expect("SELECT count(*) || ' ' || count(DISTINCT id) FROM "+table, fmt.Sprint(g.rows, " ", g.rows))
	}
	var all struct {
		Tables []struct {
			Verdict string
			Staging struct{ Rows int }
		}
	}
	Must(g.T, json.Unmarshal([]byte(r.Do("verify", "--json").Stdout), &all))
	if t := all.Tables[0]; t.Verdict != "equal" || t.Staging.Rows != g.rows {
		g.T.Errorf("of %d rows, verify says %+v", g.rows, t)
	}
}
