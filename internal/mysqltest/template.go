package mysqltest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// initialize fills the data directory. For MySQL that takes several seconds of CPU,
// so the first one of each kind is kept in .tools as a template, and later ones are copies.
func (s *Server) initialize(root, version string) error {
	if s.MariaDB {
		setup, err := s.bootstrapMariaDB()
		if err != nil {
			return err
		}
		return s.runSetup(setup)
	}
	kind := sha256.Sum256(fmt.Append(nil, version, s.fixedArgs()))
	template := filepath.Join(root, ".tools", "mysql-templates", fmt.Sprintf("%x", kind[:8]))
	if _, err := os.Stat(template); err == nil {
		return os.CopyFS(s.dataDir(), os.DirFS(template))
	}
	if err := s.runSetup(s.command("--initialize-insecure")); err != nil {
		return err
	}
	// Without this file each server makes a UUID of its own at its first start.
	if err := os.Remove(filepath.Join(s.dataDir(), "auto.cnf")); err != nil {
		return err
	}
	return saveTemplate(s.dataDir(), template)
}

// saveTemplate gives the template its name only once it is whole.
func saveTemplate(data, template string) error {
	if err := os.MkdirAll(filepath.Dir(template), 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(template), "partial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := os.CopyFS(partial, os.DirFS(data)); err != nil {
		return err
	}
	if err := os.Rename(partial, template); err != nil && !os.IsExist(err) { // another test may have been quicker
		return err
	}
	return nil
}
