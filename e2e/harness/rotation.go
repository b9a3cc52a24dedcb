package harness

import (
	"fmt"
	"sync/atomic"
	"time"
)

// Rotation is a table app.event that has a partition for each day. It keeps gaining a day, and losing its oldest.
type Rotation struct {
	Source
	// Rotations counts the days that it has gained.
	Rotations atomic.Int64
}

// keptDays is how many partitions it has.
const keptDays = 4

func day(n int64) string {
	return time.Date(2024, 1, 1+int(n), 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
}

// NewRotation creates the table, with so many rows in each partition.
func NewRotation(s Source, rows int) *Rotation {
	r := &Rotation{Source: s}
	if s.Postgres != nil {
		s.Exec("CREATE TABLE event (day date, id int, n int, PRIMARY KEY (day, id)) PARTITION BY RANGE (day)")
	} else {
		s.Exec("CREATE TABLE event (day DATE, id INT, n INT, PRIMARY KEY (day, id)) PARTITION BY RANGE (TO_DAYS(day)) (PARTITION earliest VALUES LESS THAN (0))")
	}
	for n := range int64(keptDays) {
		s.Exec("%s", r.add(n, rows))
	}
	return r
}

func (r *Rotation) add(n int64, rows int) string {
	if r.Postgres != nil {
		return fmt.Sprintf(`CREATE TABLE app.event_%d PARTITION OF app.event FOR VALUES FROM ('%s') TO ('%s');
			INSERT INTO app.event SELECT '%[2]s', n, 0 FROM generate_series(1, %[4]d) n`, n, day(n), day(n+1), rows)
	}
	return fmt.Sprintf("ALTER TABLE app.event ADD PARTITION (PARTITION p%d VALUES LESS THAN (TO_DAYS('%s'))); INSERT INTO app.event SELECT '%s', n, 0 FROM %s",
		n, day(n+1), day(n), Numbers(rows))
}

// Next returns the scripts of one rotation, which also empties and refills another partition.
func (r *Rotation) Next() []string {
	oldest := r.Rotations.Add(1) - 1
	refill := fmt.Sprintf("; INSERT INTO app.event VALUES ('%s', 1, -1)", day(oldest+1))
	if r.Postgres != nil {
		drop := fmt.Sprintf([]string{"DROP TABLE app.event_%d", "ALTER TABLE app.event DETACH PARTITION app.event_%d; DROP TABLE app.event_%[1]d"}[oldest%2], oldest)
		return []string{r.add(oldest+keptDays, 20), drop, fmt.Sprint("TRUNCATE app.event_", oldest+1) + refill}
	}
	return []string{r.add(oldest+keptDays, 20), fmt.Sprint("ALTER TABLE app.event DROP PARTITION p", oldest), fmt.Sprint("ALTER TABLE app.event TRUNCATE PARTITION p", oldest+1) + refill}
}

// Run rotates at some interval, and updates rows all the while, until stop is called.
func (r *Rotation) Run(interval time.Duration) (stop func()) {
	var due []string
	last := time.Now()
	w := &Workload{Script: func(int) (script string) {
		if len(due) == 0 && time.Since(last) >= interval {
			due, last = r.Next(), time.Now()
		}
		if len(due) == 0 {
			return "UPDATE app.event SET n = n + 1 WHERE id = 2"
		}
		script, due = due[0], due[1:]
		return script
	}}
	return w.Run(r.Source, 1)
}

// RotationRows selects them all.
const RotationRows = "SELECT CAST(day AS CHAR(10)), id, n FROM app.event"
