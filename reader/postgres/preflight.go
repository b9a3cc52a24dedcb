package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/change"
	"millrace/reader"
)

// Checks implements reader.Server.
func (s *Source) Checks() []reader.Check {
	return []reader.Check{
		{Name: "primary or standby", Run: s.checkStandby},
		{Name: "wal_level", Run: s.checkSetting("wal_level", "logical", "so its log does not hold rows")},
		{Name: "synchronous_standby_names", Run: s.checkSynchronous},
		{Name: "replication", Run: s.checkReplication},
		{Name: "limit on connections", Run: s.checkConnections},
		{Name: "slot and publication", Run: s.checkTap},
	}
}

// host is the service that runs a server. It is zero for one's own.
type host struct {
	// settings is where those are, and logical the one that stands for wal_level.
	settings, logical, on string
	// grant lets a role read the log.
	grant string
}

// hosts are known by a role of theirs.
var hosts = map[string]host{
	"rds_superuser":     {"the parameter group of the RDS instance or Aurora cluster", "rds.logical_replication", "1", "GRANT rds_replication TO %s;"},
	"cloudsqlsuperuser": {"the database flags of the Cloud SQL instance", "cloudsql.logical_decoding", "on", ""},
	"azure_pg_admin":    {"the server parameters in Azure", "wal_level", "logical", ""},
}

// set says how to change a setting.
func (h host) set(name, value string) string {
	then := "SELECT pg_reload_conf();"
	restarts := name == "wal_level" || name == "max_replication_slots"
	if restarts {
		then = "and restart it"
	}
	if h.settings == "" {
		return fmt.Sprintf("run ALTER SYSTEM SET %s = %s; %s", name, value, then)
	} else if name == "wal_level" {
		name, value = h.logical, h.on
	}
	fix := fmt.Sprintf("set %s to %s in %s", name, value, h.settings)
	if restarts {
		fix += ", " + then
	}
	return fix
}

func (s *Source) checkSetting(name, want, consequence string) func(context.Context) error {
	return func(ctx context.Context) error {
		rows, err := s.query(ctx, "SHOW "+name)
		if err != nil || rows[0][0] == want {
			return err
		}
		return &change.Problem{Cause: "the source has " + name + "=" + rows[0][0] + ", " + consequence, Fix: s.server.host.set(name, want)}
	}
}

func (s *Source) checkSynchronous(ctx context.Context) error {
	rows, err := s.query(ctx, "SHOW synchronous_standby_names")
	if err != nil || !strings.Contains(rows[0][0], "*") {
		return err
	}
	return &change.Problem{Cause: "the source has synchronous_standby_names=" + rows[0][0] + ", so its commits might wait for Millrace", Fix: "list the standbys there by name"}
}

func (s *Source) checkReplication(ctx context.Context) error {
	c, err := s.replicate(ctx)
	if code(err) == codeDenied {
		return &change.Problem{Cause: s.cfg.User + " may not read the log", Fix: "run " + fmt.Sprintf(cmp.Or(s.server.host.grant, "ALTER ROLE %s REPLICATION;"), quoteName(s.cfg.User))}
	} else if err == nil {
		c.Leave()
	}
	return err
}

func (s *Source) checkConnections(context.Context) error {
	if limit := s.server.connections; 0 < limit && limit < reader.MinConnections {
		return &change.Problem{
			Cause: fmt.Sprintf("%s may have only %d connections", s.cfg.User, limit),
			Fix:   fmt.Sprintf("run ALTER ROLE %s CONNECTION LIMIT %d; or more, for faster backfills", quoteName(s.cfg.User), reader.MinConnections),
		}
	}
	return nil
}

func (s *Source) checkTap(ctx context.Context) error {
	t, err := s.plan(ctx)
	if err != nil {
		return err
	}
	found, err := s.slot(ctx, t.Slot)
	if err != nil {
		return err
	}
	if found != nil && found.Process != 0 && s.cfg.Claim == "" { // a stream that has begun may be that reader itself
		return &change.Problem{Cause: found.inUse(t.Slot).Error(), Fix: "stop whatever reads it, or leave replication_slot out, so that the stream makes a slot of its own"}
	}
	p, err := s.publication(ctx, &t, 0)
	if err == nil && p.OID == 0 && found == nil {
		_, err = s.wanted(ctx, p)
	}
	if err != nil || found != nil {
		return err
	}
	idle, err := s.idleSlots(ctx, &t)
	if err != nil || slices.ContainsFunc(idle, s.leftHere) {
		return err
	}
	rows, err := s.query(ctx, "SELECT count(*) < current_setting('max_replication_slots')::int FROM pg_replication_slots")
	if err == nil && rows[0][0] != "t" {
		return s.server.errNoSlots()
	}
	return err
}

// CheckTable implements reader.Server.
func (s *Source) CheckTable(ctx context.Context, name change.Name) (note string, _ error) {
	e, err := s.entry(ctx, name)
	if e == nil {
		return "", err
	}
	t := s.tap.Load()
	if t == nil {
		planned, err := s.plan(ctx)
		if t = &planned; err != nil {
			return "", err
		}
	}
	p, err := s.publication(ctx, t, e.OID)
	if err != nil {
		return "", err
	}
	table, err := s.table(e, p)
	if err != nil {
		return "", err
	} else if table.Unlogged != "" {
		return "will be backfilled whenever it has changed, since " + table.Unlogged, nil
	}
	if p.OID == 0 { // of which checkTap tells
		return "", nil
	}
	return "", s.lacks(e, p)
}
