package mysql

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// jsonPrinted marks a document that is text already. No type of the server's has that number.
const jsonPrinted = 0xff

// The operations of a partial update.
const (
	editReplace = iota
	editInsert
	editRemove
)

// editJSON applies the differences of a partial update to the document before it. It works on
// the printed form, where each value that it does not touch stays as the server would print it.
func editJSON(before, edits []byte) (_ []byte, ok bool) {
	text, ok := appendJSON(nil, before, false)
	sized := func() (b []byte) {
		size, n := lengthEncoded(edits)
		if ok = ok && n > 0 && size <= uint64(len(edits)-n); ok {
			b, edits = edits[n:n+int(size)], edits[n+int(size):]
		}
		return b
	}
	for ok && len(edits) > 0 {
		op := edits[0]
		edits = edits[1:]
		var value []byte
		path, rooted := strings.CutPrefix(string(sized()), "$")
		if op != editRemove {
			if stored := sized(); ok {
				value, ok = appendJSON(nil, stored, false)
			}
		}
		if ok = ok && rooted && op <= editRemove; ok {
			text, ok = editAt(text, path, op, value)
		}
	}
	return append([]byte{jsonPrinted}, text...), ok
}

var pathLeg = regexp.MustCompile(`^(?:\[(\d+|last(?:-\d+)?)\]|\.("(?:[^"\\]|\\.)*")|\.([^.\["]+))`)

// member is one of an object's, or with no key an array's.
type member struct {
	key   string
	value json.RawMessage
}

func editAt(text []byte, path string, op byte, value []byte) ([]byte, bool) {
	if path == "" {
		return value, op == editReplace
	}
	leg := pathLeg.FindStringSubmatch(path)
	members, ok := membersOf(text)
	object := text[0] == '{'
	if leg == nil || !ok || object != (leg[1] == "") {
		return nil, false
	}
	key := leg[3]
	offset, fromEnd := strings.CutPrefix(leg[1], "last")
	at := int(number(offset))
	if fromEnd {
		at += len(members) - 1
	}
	found := 0 <= at && at < len(members)
	if leg[2] != "" && json.Unmarshal([]byte(leg[2]), &key) != nil {
		return nil, false
	} else if object { // whose keys are sorted by length first
		at, found = slices.BinarySearchFunc(members, key, func(m member, key string) int { return cmp.Or(len(m.key)-len(key), strings.Compare(m.key, key)) })
	}
	switch rest := path[len(leg[0]):]; {
	case rest == "" && op == editInsert && (!object || !found):
		members = slices.Insert(members, max(0, min(at, len(members))), member{key, value})
	case !found:
		return nil, false
	case rest == "" && op == editRemove:
		members = slices.Delete(members, at, at+1)
	default:
		members[at].value, ok = editAt(members[at].value, rest, op, value)
	}

	p := jsonPrinter{out: []byte{text[0]}}
	for i, m := range members {
		if i > 0 {
			p.out = append(p.out, ", "...)
		}
		if object {
			p.quoted([]byte(m.key))
			p.out = append(p.out, ": "...)
		}
		p.out = append(p.out, m.value...)
	}
	return append(p.out, text[len(text)-1]), ok
}

func membersOf(text []byte) (members []member, ok bool) {
	d := json.NewDecoder(bytes.NewReader(text))
	open, err := d.Token()
	if _, ok := open.(json.Delim); !ok || !utf8.Valid(text) {
		return nil, false
	}
	for err == nil && d.More() {
		var m member
		if text[0] == '{' {
			key, _ := d.Token() // a failure shows in the value
			m.key, _ = key.(string)
		}
		err = d.Decode(&m.value)
		members = append(members, m)
	}
	return members, err == nil
}
