package mysql

import (
	"context"
	"fmt"
	"strings"

	"millrace/change"
)

// host is the service that runs a server, in the words for where its settings are. It is empty for one's own.
type host string

const (
	amazon   host = "the parameter group of the RDS instance or Aurora cluster"
	cloudSQL host = "the database flags of the Cloud SQL instance"
	azure    host = "the server parameters in Azure"
)

func (v *server) host() host {
	has := func(name string) bool { _, ok := v.variables[name]; return ok }
	switch {
	case strings.HasPrefix(v.variables["basedir"], "/rdsdbbin/") || has("aurora_version"):
		return amazon
	case strings.Contains(v.variables["version"], "-google"):
		return cloudSQL
	case strings.Contains(v.variables["version"], "-azure") || has("aad_auth_only"):
		return azure
	}
	return ""
}

// set says how to change a variable for good.
func (v *server) set(name, value string) string {
	if host := v.host(); host != "" {
		return fmt.Sprintf("set %s to '%s' in %s,", name, value, host)
	} else if v.mariaDB || v.version[0] < 8 {
		return fmt.Sprintf("run SET GLOBAL %s = '%s'; and put the same in the server's configuration,", name, value)
	}
	return fmt.Sprintf("run SET PERSIST %s = '%s';", name, value)
}

func (v *server) enableLog() string {
	switch v.host() {
	case amazon:
		return "turn on automated backups for RDS, or set binlog_format to 'ROW' in Aurora's cluster parameter group and reboot"
	case cloudSQL:
		return "turn on point-in-time recovery for the instance"
	}
	return "restart it with log_bin and server_id set under [mysqld] in its configuration"
}

// Advice implements reader.Server.
func (s *Source) Advice(context.Context, change.Position) ([]string, error) {
	const cost, keep = "after a pause of a few minutes, every table would need a backfill. Fix: ", "CALL mysql.rds_set_configuration('binlog retention hours', 168);"
	switch host, kept := s.server.host(), s.kept.Load(); {
	case host == amazon && kept == rdsLeast:
		return []string{"the source is set to keep its log for no time, and " + cost + "run " + keep}, nil
	case host == amazon && kept == 0:
		return []string{"the source may keep its log for no time, and " + cost + "run " + keep + " To let Millrace see that, run GRANT SELECT ON mysql.rds_configuration TO " + s.server.account + ";"}, nil
	case host == azure && kept == rdsLeast:
		return []string{"the source keeps its log for no time, and " + cost + strings.TrimSuffix(s.server.set("binlog_expire_logs_seconds", "604800"), ",")}, nil
	}
	return nil, nil
}
