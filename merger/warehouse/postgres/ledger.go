package postgres

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// ownSchema holds the ledger, the later segments of staging, and two functions.
const ownSchema = "_millrace"

const createOwn = `CREATE TABLE _millrace.ledger (stream text, name text, revision bigint NOT NULL, state text NOT NULL, PRIMARY KEY (stream, name));
COMMENT ON TABLE _millrace.ledger IS 'How far Millrace has merged. Without it, the tables of a stream cannot be continued.';
CREATE OR REPLACE FUNCTION _millrace.converts(value text, casts text) RETURNS boolean STABLE STRICT LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT $1::' || casts USING value;
	RETURN TRUE;
EXCEPTION WHEN data_exception THEN
	RETURN FALSE;
END $$;
CREATE OR REPLACE FUNCTION _millrace.array_literal(document text) RETURNS text IMMUTABLE STRICT LANGUAGE sql AS $$
	SELECT string_agg(CASE WHEN left(token[1], 1) = '"'
		THEN '"' || replace(replace(token[1]::json #>> '{}', chr(92), repeat(chr(92), 2)), '"', chr(92) || '"') || '"'
		ELSE translate(token[1], '[]', '{}') END, '' ORDER BY place)
	FROM regexp_matches(document, E'"(?:[^"\\\\]|\\\\.)*"|[^"]+', 'g') WITH ORDINALITY AS tokens(token, place)
$$`

func lockKey(name string) string { return "hashtextextended(" + quoteText("millrace "+name) + ", 0)" }

// setUp creates Millrace's own schema, unless it is there.
func (w *Warehouse) setUp(c *conn) error {
	if w.ready.Load() {
		return nil
	}
	rows, err := c.rows("BEGIN; SELECT pg_advisory_xact_lock(" + lockKey("set-up") + "); " + hasOwn)
	if err != nil {
		return err
	}
	var statements []string
	if rows[0][0] != "t" {
		statements = append(statements, "CREATE SCHEMA "+ownSchema)
	}
	if rows[0][1] != "t" {
		statements = append(statements, createOwn)
	}
	err = c.exec(append(statements, "COMMIT")...)
	w.ready.Store(err == nil)
	return err
}

const hasOwn = `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = '_millrace'), EXISTS (SELECT FROM pg_tables WHERE schemaname = '_millrace' AND tablename = 'ledger')`

// Entries implements warehouse.Warehouse. It creates nothing.
func (w *Warehouse) Entries(ctx context.Context) (entries []warehouse.Entry, err error) {
	err = w.with(ctx, func(c *conn) error {
		rows, err := c.rows(hasOwn)
		if err != nil || rows[0][1] != "t" {
			w.ready.Store(false)
			return err
		}
		rows, err = c.rows("SELECT name, revision, state FROM _millrace.ledger WHERE stream = " + quoteText(string(w.Stream)) + " ORDER BY name")
		for _, r := range rows {
			revision, _ := strconv.ParseInt(r[1], 10, 64) // it is a bigint
			entries = append(entries, warehouse.Entry{Name: r[0], Revision: revision, State: r[2]})
		}
		return err
	})
	return entries, err
}

func valuesOf(entries []warehouse.Entry, states bool) string {
	rows := sqlplan.List(entries, func(_ int, e warehouse.Entry) string {
		if !states {
			e.State = ""
		}
		return fmt.Sprintf("(%s, %d, %s)", quoteText(e.Name), e.Revision, quoteText(e.State))
	})
	return "(VALUES " + rows + ") e(name, revision, state)"
}

// fence fails unless the ledger is behind every entry.
func (tx *tx) fence(entries []warehouse.Entry) error {
	rows, err := tx.rows(fmt.Sprintf("SELECT 1 FROM _millrace.ledger l JOIN %s USING (name) WHERE l.stream = %s AND e.revision BETWEEN 1 AND l.revision",
		valuesOf(entries, false), quoteText(tx.stream)))
	if len(rows) > 0 {
		return warehouse.ErrConflict
	}
	return err
}

// commit stores the entries. Shards take turns for that, so that each checks what the others have stored.
func (tx *tx) commit(entries []warehouse.Entry) error {
	if err := tx.exec("SELECT pg_advisory_xact_lock(" + lockKey(tx.stream) + ")"); err != nil {
		return err
	} else if err := tx.fence(entries); err != nil {
		return err
	}
	stream := quoteText(tx.stream)
	return tx.exec(fmt.Sprintf(`WITH e AS (SELECT DISTINCT ON (name) * FROM %[1]s WHERE state <> '' ORDER BY name, revision DESC),
		removed AS (DELETE FROM _millrace.ledger l USING e WHERE l.stream = %[2]s AND l.name = e.name AND e.state = %[3]s)
		INSERT INTO _millrace.ledger AS l SELECT %[2]s, e.* FROM e WHERE e.state <> %[3]s
		ON CONFLICT (stream, name) DO UPDATE SET revision = excluded.revision, state = excluded.state WHERE excluded.revision > l.revision`,
		valuesOf(entries, true), stream, quoteText(warehouse.Removed)), "COMMIT")
}

// silence is how long another merger's transaction may stand still, waiting for its client, before it is taken for dead.
const silence = 15 * time.Second

// lockShard keeps two mergers of one shard from working at once. The transaction of one that has frozen is ended, which loses nothing.
func (tx *tx) lockShard(id warehouse.CommitID) error {
	key := lockKey(fmt.Sprint(tx.stream, " ", id.Shard, "/", id.Shards))
	holder := fmt.Sprintf(`SELECT pg_stat_clear_snapshot(); SELECT pid, concat(a.state_change, p.bytes_processed) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
		LEFT JOIN pg_stat_progress_copy p USING (pid) WHERE l.locktype = 'advisory' AND l.granted AND a.datname = current_database()
		AND (l.classid::bigint << 32 | l.objid::bigint) = %s AND a.wait_event_type = 'Client'`, key)
	last, since := "", time.Now()
	for {
		rows, err := tx.rows("SELECT pg_try_advisory_xact_lock(" + key + ")")
		if err != nil || rows[0][0] == "t" {
			return err
		}
		if rows, err = tx.rows(holder); err != nil {
			return err
		}
		if state := fmt.Sprint(rows); len(rows) == 0 || state != last {
			last, since = state, time.Now()
		} else if time.Since(since) > silence {
			err = tx.exec("SELECT pg_terminate_backend(" + rows[0][0] + ")")
		}
		if err == nil {
			err = tx.exec("SELECT pg_sleep(0.1)")
		}
		if err != nil {
			return err
		}
	}
}
