package mysql

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
	"millrace/reader"
)

// firstOffset is where the first event of a log file lies.
const firstOffset = 4

// position is a place between transactions. All before it has been delivered.
type position struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
	// Witness tells the file from another of the same name.
	Witness witness `json:"witness,omitzero"`
	// GTIDs is nil unless every transaction so far has had one.
	GTIDs *gtidSet `json:"gtids,omitempty"`
	// Domains are MariaDB's GTIDs. It is found by those only while Seeking, which
	// is from a failover until the first transaction of the new server's log.
	Domains domains `json:"domains,omitzero"`
	Seeking bool    `json:"seeking,omitempty"`
	// Prepared holds each XA transaction that awaits its end.
	Prepared  map[string]prepared `json:"prepared,omitempty"`
	Spared    *spared             `json:"spared,omitempty"`
	Sightings []sighting          `json:"sightings,omitempty"`
	databases

	asOf time.Time
}

// witness is an event of a log file: the first of its latest transaction that
// was read, which bears the time of the commit, or else the file's own first.
type witness struct {
	Offset uint64 `json:"offset"`
	Sum    uint32 `json:"sum"`
}

func witnessOf(event []byte, offset uint64) witness {
	if offset == firstOffset { // of which the server rewrites all but the time as it sends it
		return witness{offset, binary.LittleEndian.Uint32(event)}
	}
	return witness{offset, crc32.ChecksumIEEE(event)}
}

// Position implements reader.Log.
func (s *Source) Position() change.Position {
	p := &s.position
	text := fmt.Sprintf("%s:%d", p.File, p.Offset)
	if p.GTIDs != nil && len(p.GTIDs.MysqlGTIDSet) > 0 {
		text += " " + p.GTIDs.String()
	} else if len(p.Domains) > 0 {
		text += " " + p.Domains.String()
	}
	state, _ := json.Marshal(p) // it always marshals
	return change.Position{Source: s.server.identity, Text: text, AsOf: p.asOf.UTC(), Kept: s.kept.Load(), State: state}
}

func pointOf(file string, offset uint64) reader.Point {
	return reader.Point{Segment: uint64(number(file[strings.LastIndexByte(file, '.')+1:])), Offset: offset}
}

// gtidSet is stored in the server's own notation.
type gtidSet struct{ proto.MysqlGTIDSet }

func parseGTIDs(text string) (*gtidSet, error) {
	set := new(gtidSet)
	return set, set.UnmarshalText([]byte(text))
}

func (g *gtidSet) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

func (g *gtidSet) UnmarshalText(text []byte) error {
	g.MysqlGTIDSet = proto.NewMysqlGTIDSet()
	return g.Update(strings.ReplaceAll(string(text), "\n", ""))
}

func (g *gtidSet) contains(o *gtidSet) bool { return g.Contain(&o.MysqlGTIDSet) }

// gtid names one transaction. Its number is 0 if the transaction has no GTID.
type gtid struct {
	server [16]byte
	tag    proto.Tag
	number int64
}

func (g *gtidSet) add(id gtid) {
	if runs := g.MysqlGTIDSet[id.server][id.tag]; len(runs) > 0 && runs[len(runs)-1].Stop == id.number {
		runs[len(runs)-1].Stop++
		return
	}
	g.AddGTIDWithTag(id.server, id.tag, id.number)
}
