package harness

import (
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// HashKey is a key for --hash-columns.
const HashKey = "sixteen characters or more"

// HidesPrivateValues asserts that nothing in the data directory or the log has the word PRIVATE, or the key.
func (r *Replica) HidesPrivateValues() {
	r.T.Helper()
	words := append(Spellings("PRIVATE"), HashKey)
	Lacks(r.T, r.Log.String(), words...)
	Must(r.T, filepath.WalkDir(r.Path(), func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			r.T.Run(filepath.Base(path), func(t *testing.T) { Lacks(t, string(data), words...) })
		}
		return err
	}))
}

// Spellings are those in which a text could leak. Base64 has one for each place that it may begin at.
func Spellings(text string) []string {
	all := []string{text, url.QueryEscape(text), hex.EncodeToString([]byte(text)), strings.ToUpper(hex.EncodeToString([]byte(text)))}
	for before := range 3 {
		// All the characters that the text alone decides are kept, since a few would turn up in compressed data by chance.
		encoded := base64.StdEncoding.EncodeToString(append(make([]byte, before), text...))
		all = append(all, encoded[(8*before+5)/6:8*(before+len(text))/6])
	}
	return all
}
