package change

// Subset is the rows of a table that a partition holds, by their values in one column.
// The values are as row.Vector.Text prints them.
type Subset struct {
	Column int `json:"column"`
	// Part, if set, is the part of a date that counts. The values are then numbers.
	Part   DatePart `json:"part,omitempty"`
	Values []string `json:"values,omitempty"`
	Spans  []Span   `json:"spans,omitempty"`
	Null   bool     `json:"null,omitempty"`
	// Except turns it around: the subset is all other rows.
	Except bool `json:"except,omitempty"`
	// Collation is MySQL's, if the values are text that it compares.
	Collation string `json:"collation,omitempty"`

	// A date that no column can hold goes by its original. It counts as NULL if that matches
	// one of the LIKE patterns of AsNull. Otherwise its text, or that of its Part, must be in Originals.
	AsNull    []string `json:"as_null,omitempty"`
	Originals []Span   `json:"originals,omitempty"`
}

// Span is the values from one on, and below another. A nil end is open.
type Span struct {
	From  *string `json:"from,omitempty"`
	Below *string `json:"below,omitempty"`
}

// DatePart has its name in SQL.
type DatePart string

// The parts.
const (
	Year  DatePart = "YEAR"
	Month DatePart = "MONTH"
	Day   DatePart = "DAY"
)

// Digits says where the text of a date has a part, counting from 1, and how long that is. The width is 0 if there is no such part.
func (p DatePart) Digits() (first, width int) {
	switch p {
	case Year:
		return 1, 4
	case Month:
		return 6, 2
	case Day:
		return 9, 2
	}
	return 0, 0
}
