// Package substrait stands in for the module that holds Substrait's catalog of functions, and has none.
//
// iceberg-go parses that catalog as the program starts, which would take 50 ms of every command.
// It needs the functions only to filter a scan, and Millrace reads its tables itself.
package substrait

import "embed"

//go:embed extensions
var extensions embed.FS

// GetSubstraitExtensionsFS is all that substrait-go calls.
func GetSubstraitExtensionsFS() embed.FS { return extensions }
