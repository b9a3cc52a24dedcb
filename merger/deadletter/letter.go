// Package deadletter keeps what cannot be loaded: a note in the ledger, and a record in the bucket that a user may edit.
//
// An edited record is checked against its columns' types, and is refused if it does not fit them.
// The tests in the merger's letter_test.go hold it to that.
package deadletter

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"millrace/avro"
	"millrace/change"
)

// Letter is the ledger's note of a row or a file that could not be loaded. It
// commits with the rows around it, and is closed in the transaction that loads it.
type Letter struct {
	ID string `json:"id"`
	// Cut is 0 for one of Datastream's files.
	Cut int64 `json:"cut"`
	// File is the one that it came from. For a row, its sequences are that row's.
	File change.File `json:"file"`
	// Row counts the file's rows from 1. It is 0 for a whole file.
	Row      int64     `json:"row,omitempty"`
	Cause    string    `json:"cause"`
	Attempts int       `json:"attempts"`
	Tried    time.Time `json:"tried"`
	// Flat is true if its rows have yet to be transformed and sent to their tables. Order is then a row's.
	Flat  bool   `json:"loose,omitempty"`
	Order string `json:"order,omitempty"`
	// Closed is true once it is loaded or discarded, until its record has been removed.
	Closed bool `json:"closed,omitempty"`
}

// Posting is a new letter, and its record.
type Posting struct {
	Letter Letter
	Record Record
}

// Two causes.
const (
	CauseMissing  = "the bucket does not have the file"
	CauseNoRecord = "its record is not in the queue's folder"
)

// OfFile returns the posting for a whole file of a table.
func OfFile(table change.Name, l Letter, cause string) Posting {
	l.Cause = cause
	return Posting{l, Record{Table: table, Cause: cause, File: l.File.Name}}
}

// NewID is the same for each attempt to commit the letter in one warehouse.
func (l Letter) NewID(warehouse string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", warehouse, l.File.Name, l.Row))
	return fmt.Sprintf("%d-%x", l.File.First, sum[:5])
}

// Summary leaves out the warehouse's own words, which may quote a value.
func (l Letter) Summary() string {
	summary, _, _ := strings.Cut(l.Cause, ": ")
	return summary
}

// Lost reports whether the letter is of a file that the bucket no longer has whole.
func (l Letter) Lost() bool {
	return l.Cause == CauseMissing || strings.HasPrefix(l.Cause, avro.ErrDamaged.Error())
}
