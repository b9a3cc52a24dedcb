package state

import (
	"strconv"
	"time"

	"millrace/merger/warehouse"
)

// Folder accounts for Datastream's files of one table and day, of a table's days up to one, or else of one folder.
//
// It has a mark of each file that was merged. Once it is sealed, a time and a count stand
// for those. If a listing then finds more files of that age, all are merged again, which repeats them only in staging.
type Folder struct {
	Name     string `json:"name"`
	Revision int64  `json:"revision"`
	// Marks lie end to end. Taken is when the last was added.
	Marks []byte    `json:"marks,omitempty"`
	Taken time.Time `json:"taken,omitzero"`
	// Sealed files were created up to Through.
	Sealed  int       `json:"sealed,omitempty"`
	Through time.Time `json:"through,omitzero"`
	// LastDay is set in the entry for a table's earlier days.
	LastDay string `json:"last_day,omitempty"`
}

// Entry stores the folder.
func (f *Folder) Entry() warehouse.Entry {
	return entry(folderEntry+strconv.QuoteToASCII(f.Name), f.Revision, f)
}

// Removal takes it out of the ledger.
func (f *Folder) Removal() warehouse.Entry {
	return warehouse.Entry{Name: f.Entry().Name, Revision: f.Revision + 1, State: warehouse.Removed}
}
