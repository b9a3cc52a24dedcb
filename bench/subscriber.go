package main

import (
	"errors"
	"fmt"
	"time"

	"millrace/internal/pgtest"
)

// subscribe has a new server apply the slot's changes. Only its wall time is measured.
func (b *bench) subscribe() (m measure, err error) {
	server, err := newPostgres()
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	session, err := server.Connect(pgtest.Database)
	if err != nil {
		return m, err
	}
	defer session.Leave()
	ask := func(statement string) (value string) {
		var rows [][]string
		if err == nil {
			rows, err = session.Rows(statement)
		}
		if len(rows) > 0 {
			return rows[0][0]
		}
		return ""
	}
	ask(createOrders)
	began := time.Now()
	ask(fmt.Sprintf("CREATE SUBSCRIPTION bench CONNECTION '%s' PUBLICATION %s WITH (create_slot = false, slot_name = '%s', copy_data = false)",
		b.postgres.RootURL(pgtest.Database), benchPublication, runSlot))
	// The workload's last transaction deletes one of these rows, and an earlier one inserts both.
	for err == nil && ask("SELECT string_agg(id::text, ' ') FROM shop.orders WHERE id IN (995999, 999999)") != "999999" {
		time.Sleep(50 * time.Millisecond)
		err = errors.Join(err, b.ctx.Err())
	}
	m.wall = time.Since(began)
	if rows := ask("SELECT count(*) FROM shop.orders"); err == nil && rows != fmt.Sprint(ordersLeft) {
		err = fmt.Errorf("it delivered %s rows, not %d", rows, ordersLeft)
	}
	return m, err
}
