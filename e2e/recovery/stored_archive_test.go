package recovery_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/e2e/harness"
)

// pack stores the data directory of a working directory, without its token.
// It keeps the exact times of the files, because the merger knows Datastream's files by them.
func pack(t *testing.T, dir, archive string) {
	var packed bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	harness.Must(t, err)
	w := tar.NewWriter(zipped)
	harness.Must(t, fs.WalkDir(os.DirFS(dir), "millrace-data", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "api-token" {
			return err
		}
		info, err := entry.Info()
		harness.Must(t, err)
		header := &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
		if entry.IsDir() {
			return w.WriteHeader(header)
		}
		data := harness.ReadText(t, filepath.Join(dir, name))
		if entry.Name() == "run.json" { // it has the transform's absolute path
			data = strings.ReplaceAll(data, dir+"/", "")
		}
		harness.Lacks(t, data, dir)
		header.Typeflag, header.Size = tar.TypeReg, int64(len(data))
		harness.Must(t, w.WriteHeader(header))
		_, err = io.WriteString(w, data)
		return err
	}))
	harness.Must(t, errors.Join(w.Close(), zipped.Close()))
	harness.Must(t, os.WriteFile(archive, packed.Bytes(), 0o644))
}

func unpack(t *testing.T, archive, dir string) {
	file, err := os.Open(archive)
	harness.Must(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	harness.Must(t, err)
	r := tar.NewReader(unzipped)
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		harness.Must(t, err)
		path, mode := filepath.Join(dir, header.Name), header.FileInfo().Mode().Perm()
		if header.Typeflag == tar.TypeDir {
			harness.Must(t, os.MkdirAll(path, mode))
			continue
		}
		data, err := io.ReadAll(r)
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(path, data, mode))
		harness.Must(t, os.Chtimes(path, header.ModTime, header.ModTime))
	}
}
