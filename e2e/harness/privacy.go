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
	for skip := range 3 {
		all = append(all, base64.StdEncoding.EncodeToString([]byte(text[skip:skip+(len(text)-skip)/3*3])))
	}
	return all
}
