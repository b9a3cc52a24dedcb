package change

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// ErrDamaged marks a cut, or its schemas, whose bytes are not the ones that were stored.
var ErrDamaged = errors.New("it is cut short or fails its checksum")

// sumKey begins a cut's last member. Every format must give it the same meaning, or leave it out.
const sumKey = `,"crc32c":`

// Checksum is CRC-32C.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// Encode gives the cut its Sum, and returns it as it is stored.
func (c *Cut) Encode() ([]byte, error) {
	c.Sum = 0
	data, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	data = data[:len(data)-1]
	c.Sum = Checksum(data)
	return fmt.Appendf(data, "%s%d}\n", sumKey, c.Sum), nil
}

// OtherFormat refuses something that is stored in a format that this build does not read.
func OtherFormat(what string, format, newest int) error {
	if format < FirstFormat {
		return &Problem{
			Cause: fmt.Sprintf("%s has format %d, which no release of Millrace reads", what, format),
			Fix:   "begin again with a new data directory, prefix and warehouse",
		}
	}
	return &Problem{
		Cause: fmt.Sprintf("%s has format %d, and this build reads up to format %d", what, format, newest),
		Fix:   "upgrade Millrace",
	}
}

// DecodeCut parses the named cut and refuses a format that it does not know.
func DecodeCut(name string, data []byte) (*Cut, error) {
	var cut Cut
	err := json.Unmarshal(data, &cut)
	end := bytes.LastIndex(data, []byte(sumKey))
	intact := end >= 0 && cut.Sum == Checksum(data[:end])
	known := FirstFormat <= cut.Format && cut.Format <= Format
	if cut.Format > 0 && !known && (intact || end < 0) {
		return nil, OtherFormat(name, cut.Format, Format)
	}
	if err != nil || !known || !intact {
		return nil, &Problem{Cause: name + " is damaged", Err: ErrDamaged, Fix: "restore it from a backup"}
	}
	return &cut, nil
}

// DecodeSchemas parses the object that the cut names. Its data are nil if it is missing.
func (c *Cut) DecodeSchemas(data []byte) (schemas []*Table, err error) {
	if c.SchemasSum != Checksum(data) || json.Unmarshal(data, &schemas) != nil || slices.Contains(schemas, nil) {
		return nil, &Problem{Cause: c.Schemas + " is missing or damaged", Err: ErrDamaged, Fix: "restore it from a backup"}
	}
	return schemas, nil
}
