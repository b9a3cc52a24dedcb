package main

import (
	"strings"
	"testing"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/e2e/harness"
	"millrace/internal/config"
)

func TestLoggedErrorHasNoStack(t *testing.T) {
	var log strings.Builder
	newLogger(new(config.Config), &log).Warn("lost", "error", proto.ErrBadConn)
	harness.Contains(t, log.String(), `error="connection was bad"`)
}
