package change

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// DefaultPrefix is where a stream's files go unless the user says otherwise.
const DefaultPrefix = "integration/tutorial"

// Layout is a stream's prefix, and names its objects in the bucket.
type Layout string

// Root is the folder of the tables' files. It is empty for the whole bucket.
func (l Layout) Root() string { return strings.TrimPrefix(string(l)+"/", "/") }

// Own is the folder of all that the stream keeps besides those files.
func (l Layout) Own() string { return string(l) + ".millrace/" }

// Cuts is the folder of the cuts, outside the prefix that consumers watch.
func (l Layout) Cuts() string { return string(l) + ".millrace/cuts/" }

// Cut names the cut with that number.
func (l Layout) Cut(number int64) string { return fmt.Sprintf("%s%020d.json", l.Cuts(), number) }

// CutNumber is the inverse of Cut.
func (l Layout) CutNumber(name string) (int64, bool) {
	number, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(name, l.Cuts()), ".json"), 10, 64)
	return number, err == nil && name == l.Cut(number)
}

// Schemas names the schemas that a writer stores for a cut.
func (l Layout) Schemas(cut int64, writer int32) string {
	return fmt.Sprintf("%s.millrace/schemas/%020d_%d.json", l, cut, writer)
}

// Intents is the folder of the lists of objects that await their cut.
func (l Layout) Intents() string { return string(l) + ".millrace/intents/" }

// Intent names a writer's list for a cut.
func (l Layout) Intent(cut int64, writer int32) string {
	return fmt.Sprintf("%s%020d_%d.json", l.Intents(), cut, writer)
}

// Keys is the folder of the files of Keys.
func (l Layout) Keys() string { return string(l) + ".millrace/keys/" }

// Partial is the folder of the files whose rows lack values.
func (l Layout) Partial() string { return string(l) + ".millrace/partial/" }

// Replaced is the folder in which mergers note the backfills whose files they have removed, since later ones have replaced them.
func (l Layout) Replaced() string { return string(l) + ".millrace/replaced/" }

// Warehouses is the folder in which each merger notes the cuts that it no longer needs.
func (l Layout) Warehouses() string { return string(l) + ".millrace/warehouses/" }

// Requests is the folder of what capture is asked to do.
func (l Layout) Requests() string { return string(l) + ".millrace/requests/" }

// Lease is the folder of the notes that say which process captures.
func (l Layout) Lease() string { return string(l) + ".millrace/lease/" }

// Claim names the object that holds what the stream calls the things that it makes on its source.
func (l Layout) Claim() string { return string(l) + ".millrace/claim" }

// DeadLetters is the default folder of the dead-letter queue.
func (l Layout) DeadLetters() string { return string(l) + ".millrace/dlq/" }

// Folder is the minute folder for a table's files that are written at a time.
func (l Layout) Folder(table Name, at time.Time) string {
	return l.Root() + PathSegment(table.Schema+"_"+table.Table) + at.UTC().Format("/2006/01/02/15/04/")
}

// maxSegment leaves room for a hash and an extension within the 255 bytes that file systems allow.
const maxSegment = 200

// PathSegment makes a name one harmless step of a path.
func PathSegment(name string) string {
	var b strings.Builder
	for _, r := range name {
		if b.Len() > maxSegment {
			sum := sha256.Sum256([]byte(name))
			fmt.Fprintf(&b, "~%x", sum[:8])
			break
		}
		if r <= unicode.MaxASCII && (unicode.IsControl(r) || strings.ContainsRune(`/\%#?*[]:"<>|`, r)) {
			fmt.Fprintf(&b, "%%%02X", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
