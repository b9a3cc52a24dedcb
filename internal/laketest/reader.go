package laketest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"millrace/internal/mysqltest"
)

// Reader is another engine, in a process of its own. It may be used concurrently.
type Reader struct {
	process
	mu  sync.Mutex
	in  *json.Encoder
	out *json.Decoder
}

// Lake says where tables are. The catalog is empty if there is none.
type Lake struct {
	Location string `json:"location"`
	Catalog  string `json:"catalog"`
}

// StartReader takes duckdb, pyiceberg, clickhouse or spark, and the variables that reach an S3 store, if any.
func StartReader(engine string, env ...string) (*Reader, error) {
	needed := "all"
	if engine == "duckdb" {
		needed = engine
	}
	python, err := script("iceberg-readers", needed)
	if err != nil {
		return nil, err
	}
	r := new(Reader)
	if r.dir, err = os.MkdirTemp("", "millrace-reader"); err != nil {
		return nil, err
	}
	r.cmd = mysqltest.Child(exec.Command(python, filepath.Join(python, "../../../../testdata/iceberg/read.py"), engine))
	r.cmd.Dir, r.cmd.Env = r.dir, append([]string{"HOME=" + r.dir, "PATH=" + os.Getenv("PATH"), "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true"}, env...)
	in, errIn := r.cmd.StdinPipe()
	out, errOut := r.cmd.StdoutPipe()
	r.in, r.out = json.NewEncoder(in), json.NewDecoder(out)
	return r, cmp.Or(errIn, errOut, r.cmd.Start())
}

// Rows runs a statement that calls tables schema.table. Values come as text, and a NULL as <NULL>.
func (r *Reader) Rows(l Lake, sql string) ([][]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	request := struct {
		Lake
		SQL string `json:"sql"`
	}{l, sql}
	var reply struct {
		Rows  [][]string
		Error string
	}
	if err := r.in.Encode(request); err != nil {
		return nil, err
	} else if err := r.out.Decode(&reply); err != nil {
		return nil, fmt.Errorf("the reader has ended: %w", err)
	} else if reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	return reply.Rows, nil
}
