package reader

import (
	"fmt"
	"math"

	"millrace/change"
)

// MaxTables is the most that a stream follows. Each takes memory in capture, in the merger and in the warehouse.
const MaxTables = 10_000

var errTooManyTables = &change.Problem{
	Cause: fmt.Sprintf("the stream already follows %d tables, which is its limit", MaxTables),
	Fix:   "exclude some, or divide them among streams that each have their own --prefix and --data-dir",
}

// crowdedOut reports whether a table has no place in the stream, and can get none. One keeps its place through a resync.
func (c *Capture) crowdedOut(name change.Name) bool {
	t := c.tables[name]
	return c.places >= MaxTables && (t == nil || !t.placed)
}

func (c *Capture) place(t *Table, placed bool) {
	if placed && !t.placed {
		c.places++
	} else if t.placed && !placed {
		c.places--
	}
	t.placed = placed
}

// MinConnections is the fewest that capture works with: one for the log, one for a table, and one for short questions.
const MinConnections = 3

// WorkersWithin is how many tables can be read at once under a limit on connections, which is none unless it is positive.
func WorkersWithin(connections int64) int {
	if connections <= 0 {
		return math.MaxInt
	}
	return int(max(1, connections-MinConnections+1))
}
