package pgtest

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"syscall"
)

// FixIdentity restarts a new server with a fixed system identifier, next oid and next transaction id.
// Two such servers of one major version have the same catalog after the same DDL, so a stream cannot tell them apart.
func (s *Server) FixIdentity() error {
	s.Stop(syscall.SIGINT)
	path := filepath.Join(s.Data, "global", "pg_control")
	control, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// The identifier comes first in the file. pg_resetwal mends the checksum, and begins a log that has the new identifier.
	binary.NativeEndian.PutUint64(control, 7_000_000_000_000_000_001)
	if err := os.WriteFile(path, control, 0o600); err != nil {
		return err
	}
	if err := s.run("pg_resetwal", "--force", "--next-oid=20000", "--next-transaction-id=2000", "-D", s.Data); err != nil {
		return err
	}
	return s.Start()
}
