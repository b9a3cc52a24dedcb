package change

import (
	"crypto/sha256"
	"fmt"
	"strconv"
)

// Where a table's rows come from several places, their order is text, and the greater is the later.

// CapturedOrder begins the order of every row of capture's, which so follow all of Datastream's.
const CapturedOrder = "m"

// AppendOrder appends the beginning of the order of the rows that have a sequence.
func AppendOrder(out []byte, sequence int64) []byte {
	return AppendPadded(append(out, CapturedOrder...), sequence, 19)
}

// AppendPadded appends a number that is not negative, with zeros in front up to a width of at most 20.
func AppendPadded(out []byte, n int64, width int) []byte {
	var buffer [20]byte
	digits := strconv.AppendInt(buffer[:0], n, 10)
	return append(append(out, "00000000000000000000"[:max(0, width-len(digits))]...), digits...)
}

// OriginSuffix ends the order of a table's rows, wherever a transform sends them.
func OriginSuffix(origin Name) string {
	return fmt.Sprintf(" %.6x", sha256.Sum256(fmt.Appendf(nil, "%q %q", origin.Schema, origin.Table)))
}

// Orders returns a function that appends the order of one of the file's rows, which count from 1.
// Those of a backfill share a sequence, and are told apart by their file and their place in it.
func (f *File) Orders() func(out []byte, sequence, row int64) []byte {
	file, suffix := fmt.Sprintf(" %.6x", sha256.Sum256([]byte(f.Name))), OriginSuffix(f.Table)
	return func(out []byte, sequence, row int64) []byte {
		out = AppendOrder(out, sequence)
		if f.Backfill {
			out = AppendPadded(append(out, file...), row, 10)
		}
		return append(out, suffix...)
	}
}

// CapturedUUID is a LIKE pattern for the uuids that capture writes. The rows that the merger makes for cascades have others, and are in no file.
const CapturedUUID = "________-____-4___-8___-0000%"

// IsCapturedUUID reports whether a uuid matches that.
func IsCapturedUUID(uuid []byte) bool {
	return len(uuid) >= 28 && string(uuid[13:15]) == "-4" && string(uuid[18:20]) == "-8" && string(uuid[23:28]) == "-0000"
}

// Disown changes such a uuid, in place, into one that does not match.
func Disown(uuid []byte) {
	if IsCapturedUUID(uuid) {
		uuid[14] = '8'
	}
}

// OwnUUID is for a staged row that the merger has made. It never matches CapturedUUID. The seed tells the rows of one sequence apart.
func OwnUUID(sequence int64, seed string) []byte {
	id := sha256.Sum256(fmt.Append(nil, sequence, " ", seed))
	id[6] |= 0x80
	return fmt.Appendf(nil, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
}
