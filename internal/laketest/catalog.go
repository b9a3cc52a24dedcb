package laketest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"millrace/internal/mysqltest"
)

// Catalog is a server of Iceberg's own REST catalog. It asks for no credentials.
type Catalog struct {
	process
	URL string
}

// StartCatalog returns one that has no table.
func StartCatalog() (*Catalog, error) {
	jars, err := script("iceberg-catalog")
	if err != nil {
		return nil, err
	}
	address, err := mysqltest.FreeAddress()
	if err != nil {
		return nil, err
	}
	c := &Catalog{URL: "http://" + address}
	if c.dir, err = os.MkdirTemp("", "millrace-catalog"); err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(address)
	source := filepath.Join(jars, "..", "..", "testdata", "iceberg", "Catalog.java")
	return c, c.start(exec.Command("java", "-Xmx2g", "-XX:TieredStopAtLevel=1", "-cp", jars+"/*", source, port), func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}
