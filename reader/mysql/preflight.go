package mysql

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
	"millrace/reader"
)

// Checks returns what capture needs of the server and the account.
func (s *Source) Checks() []reader.Check {
	return []reader.Check{
		{Name: "server version", Run: s.checkVersion},
		{Name: "binary log", Run: s.checkLogging},
		{Name: "binlog_format", Run: s.checkSetting("binlog_format", "ROW")},
		{Name: "binlog_row_image", Run: s.checkSetting("binlog_row_image", "FULL")},
		{Name: "binlog_row_value_options", Run: s.checkSetting("binlog_row_value_options", "")},
		{Name: "replication grants", Run: s.checkReplication},
		{Name: "SELECT grant", Run: func(ctx context.Context) error { return s.checkGrant(ctx, "SELECT", change.Name{}) }},
		{Name: "limit on connections", Run: s.checkConnections},
	}
}

func (s *Source) checkVersion(context.Context) error {
	oldest := [3]int{5, 7, 0}
	if s.server.mariaDB {
		oldest = [3]int{10, 5, 0}
	}
	if slices.Compare(s.server.version[:], oldest[:]) < 0 {
		return &change.Problem{Cause: "the source runs version " + s.Version(), Fix: "upgrade it to MySQL 5.7 or MariaDB 10.5, or later"}
	}
	return nil
}

func (s *Source) checkLogging(ctx context.Context) error {
	vars := s.server.variables
	if vars["log_bin"] != "ON" {
		return &change.Problem{Cause: "the source keeps no binary log", Fix: s.server.enableLog()}
	}
	if vars["log_slave_updates"] != "OFF" && vars["log_replica_updates"] != "OFF" {
		return nil
	}
	if vars["wsrep_on"] == "ON" {
		return &change.Problem{Cause: "the source is a Galera node that does not log what is written on the other nodes", Fix: "restart it with log_slave_updates=ON"}
	}
	return s.pool.With(ctx, func(c *conn) error {
		replica, err := replicates(c, s.server.mariaDB)
		if !replica && err == nil { // one that is stopped may go on at any time
			channels, _ := channels(c, s.server.mariaDB) // MariaDB wants another privilege for this
			replica = len(channels) > 0
		}
		if replica {
			return &change.Problem{
				Cause: "the source is a replica that does not log the changes it receives",
				Fix:   "restart it with log_slave_updates=ON, or capture from its primary; if it is a replica no longer, run RESET REPLICA ALL, or RESET SLAVE ALL on an older server",
			}
		}
		return s.denied(err, "REPLICATION CLIENT")
	})
}

func (s *Source) checkSetting(name, want string) func(context.Context) error {
	return func(context.Context) error {
		have := s.server.variables[name]
		if have == want {
			return nil
		}
		return &change.Problem{
			Cause: fmt.Sprintf("the source has %s=%s, so its log does not hold whole rows", name, have),
			Fix:   s.server.set(name, want) + " then let its clients reconnect",
		}
	}
}

func (s *Source) checkConnections(context.Context) error {
	if limit := s.server.connections; 0 < limit && limit < reader.MinConnections {
		return &change.Problem{
			Cause: fmt.Sprintf("the account %s may have only %d connections", s.server.account, limit),
			Fix:   fmt.Sprintf("run ALTER USER %s WITH MAX_USER_CONNECTIONS %d; or more, for faster backfills", s.server.account, reader.MinConnections),
		}
	}
	return nil
}

func (s *Source) checkReplication(ctx context.Context) error {
	if s.server.variables["log_bin"] != "ON" {
		return nil // checkLogging says so, and there is no log to try the grants on
	}
	status, err := s.status(ctx)
	if change.IsProblem(err) { // so the other privilege cannot be tried
		return errors.Join(err, s.checkGrant(ctx, "REPLICATION SLAVE", change.Name{}))
	} else if err == nil {
		_, err = s.witnessAt(ctx, status.file, firstOffset)
	}
	return err
}

// checkGrant looks for a privilege on anything at all. Each table's own is
// found out by using it.
func (s *Source) checkGrant(ctx context.Context, privilege string, on change.Name) error {
	granted := regexp.MustCompile(`^GRANT (.*, )?(ALL PRIVILEGES|` + strings.Replace(privilege, "SLAVE", "(SLAVE|REPLICA)", 1) + `)\b`)
	return s.pool.With(ctx, func(c *conn) error {
		grants, err := c.query("SHOW GRANTS")
		if err != nil || slices.ContainsFunc(grants, func(row []string) bool { return granted.MatchString(row[0]) }) {
			return err
		}
		return s.missingGrant(privilege, on)
	})
}

// SeesAll implements reader.Limited.
func (s *Source) SeesAll(ctx context.Context) (all bool, err error) {
	err = s.pool.With(ctx, func(c *conn) error {
		grants, err := c.query("SHOW GRANTS")
		// A partial revoke, as hosted services have on their own schemas, leaves the privilege on all the others.
		grants = slices.DeleteFunc(grants, func(row []string) bool { return strings.HasPrefix(row[0], "REVOKE ") })
		all = grantsAll(grants, "SELECT")
		return err
	})
	return all, err
}

// CheckTable tells whether a table can be captured.
func (s *Source) CheckTable(ctx context.Context, name change.Name) (note string, _ error) {
	d, err := s.Describe(ctx, name)
	if err != nil || d.Table == nil {
		return "", err
	} else if len(d.Table.Key) == 0 {
		return "", s.checkGrant(ctx, "LOCK TABLES", change.Name{Schema: name.Schema})
	}
	def, err := definitionOf(d.Table)
	for i := 0; err == nil && i < len(def.Above); i++ {
		if l := def.Above[i]; l.Parent == anyTable {
			return fmt.Sprintf("is backfilled after each delete or update that may have cascaded to it, since the account cannot see %s. To let it stream, run GRANT SELECT ON %s TO %s;",
				l.Child, quoteTable(l.Child), s.server.account), nil
		}
	}
	return "", err
}

// checkFilters refuses a schema that the server leaves out of its log.
func (st *status) checkFilters(schema string) error {
	if st.only != "" && slices.Contains(strings.Split(st.only, ","), schema) ||
		st.only == "" && !slices.Contains(strings.Split(st.ignored, ","), schema) {
		return nil
	}
	return &change.Problem{
		Cause: "binlog-do-db or binlog-ignore-db keeps " + schema + " out of the source's log",
		Fix:   "restart the source without that filter, or exclude the schema",
	}
}

// forbidden reports whether an error is a refusal for want of a privilege.
func forbidden(err error) bool {
	return slices.Contains([]uint16{
		proto.ER_SPECIFIC_ACCESS_DENIED_ERROR, proto.ER_ACCESS_DENIED_ERROR, proto.ER_DBACCESS_DENIED_ERROR, proto.ER_TABLEACCESS_DENIED_ERROR, proto.ER_COLUMNACCESS_DENIED_ERROR,
	}, code(err))
}

// denied explains such an error, for a privilege on the whole server.
func (s *Source) denied(err error, privilege string) error {
	return s.deniedOn(err, privilege, change.Name{})
}

func (s *Source) deniedOn(err error, privilege string, on change.Name) error {
	if forbidden(err) {
		return s.missingGrant(privilege, on)
	}
	return err
}

// missingGrant asks for a privilege on a table, on a schema if that has no name, or else on everything.
func (s *Source) missingGrant(privilege string, on change.Name) error {
	object, alternative := "*.*", ""
	switch {
	case on.Table != "":
		object, alternative = quoteTable(on), " or exclude what the account is not meant to read"
	case on.Schema != "":
		object = quoteName(strings.NewReplacer("_", `\_`, "%", `\%`).Replace(on.Schema)) + ".*"
	case privilege == "SELECT":
		alternative = " or the same on only the schemas to replicate"
	}
	return &change.Problem{
		Cause: fmt.Sprintf("the account %s lacks the %s privilege", s.server.account, privilege),
		Fix:   fmt.Sprintf("run GRANT %s ON %s TO %s;%s", privilege, object, s.server.account, alternative),
	}
}
