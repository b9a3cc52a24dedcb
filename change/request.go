package change

// ReasonAsked is that of a backfill that the operator has asked for.
const ReasonAsked = "a backfill was asked for"

// Request is what capture is asked to do, through the bucket. It removes the
// request once a cut has recorded it.
type Request struct {
	Reason string `json:"reason,omitempty"`
	// Tables are to be backfilled.
	Tables []Name `json:"tables,omitempty"`
	// Restart is true if a running backfill of one of those is to be given up for the new one.
	Restart bool `json:"restart,omitempty"`
	// Stop is true if it is to be given up instead, and stay owed until it is asked for.
	Stop bool `json:"stop,omitempty"`
	// Rows are to be read again.
	Rows []Rows `json:"rows,omitempty"`
	// Barrier is an id for a cut to list as passed, once all that the source held at the request is in cuts.
	Barrier string `json:"barrier,omitempty"`
}

// Rows names some rows of a table with a key.
type Rows struct {
	Table Name `json:"table"`
	// Columns are the key's, and Keys its values as avro.Values packs them.
	Columns []Column `json:"columns"`
	Keys    [][]byte `json:"keys"`
}

// KeyColumns are the columns of the table's key.
func (t *Table) KeyColumns() []Column {
	columns := make([]Column, len(t.Key))
	for i, at := range t.Key {
		columns[i] = t.Columns[at]
	}
	return columns
}
