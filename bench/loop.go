package main

import (
	"context"
	"io"
	"log/slog"
	"math/big"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/linkedin/goavro/v2"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/mysqltest"
)

// plainLoop is the obvious way to write the same records: go-mysql decodes each
// row into values, and goavro encodes a map of them. It stores nothing.
func plainLoop(ctx context.Context, address, file string) error {
	out, err := goavro.NewOCFWriter(goavro.OCFConfig{W: io.Discard, Schema: string(avro.Schema(ordersTable())), CompressionName: goavro.CompressionSnappyLabel})
	if err != nil {
		return err
	}
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1001, Host: address, User: mysqltest.User, Password: mysqltest.Password,
		ParseTime: true, VerifyChecksum: true, DisableRetrySync: true, EventCacheCount: 256, Logger: slog.New(slog.DiscardHandler),
	})
	defer syncer.Close()
	events, err := syncer.StartSync(mysql.Position{Name: file, Pos: 4})
	if err != nil {
		return err
	}
	for count := int64(0); ; {
		event, err := events.GetEvent(ctx)
		if err != nil {
			return err
		}
		switch e := event.Event.(type) {
		case *replication.RotateEvent:
			if string(e.NextLogName) != file {
				return expect("changes", count, ordersChanges)
			}
		case *replication.RowsEvent:
			op := map[replication.EnumRowsEventType]change.Op{
				replication.EnumRowsEventTypeUpdate: change.UpdateInsert, replication.EnumRowsEventTypeDelete: change.Delete,
			}[e.Type()]
			var records []map[string]any
			for i, row := range e.Rows {
				if op != change.UpdateInsert || i%2 == 1 {
					count++
					records = append(records, record(event.Header, file, op, count, row))
				}
			}
			if err := out.Append(records); err != nil {
				return err
			}
		}
	}
}

func ordersTable() *change.Table {
	column := func(name string, kind change.Kind) change.Column {
		return change.Column{Name: name, Type: change.Type{Kind: kind}}
	}
	return &change.Table{Name: change.Name{Schema: "shop", Table: "orders"}, Columns: []change.Column{
		column("id", change.Uint64), column("customer_id", change.Int32), column("status", change.Text),
		{Name: "total", Type: change.Type{Kind: change.Decimal, Precision: 12, Scale: 2}}, column("weight", change.Double),
		column("email", change.Text), column("note", change.Text), column("attrs", change.JSON),
		column("created_at", change.DateTime), column("updated_at", change.Timestamp),
	}}
}

func record(h *replication.EventHeader, file string, op change.Op, sequence int64, row []any) map[string]any {
	at, position := time.Unix(int64(h.Timestamp), 0), goavro.Union("long", int64(h.LogPos))
	id, ok := row[0].(uint64)
	if !ok {
		id = uint64(row[0].(int64))
	}
	total, _ := new(big.Rat).SetString(row[3].(string))
	return map[string]any{
		"uuid": "00000000-0000-4000-8000-000000000000", "read_timestamp": at, "source_timestamp": at, "object": "shop_orders",
		"read_method": avro.MethodLog, "stream_name": "projects/local/locations/local/streams/default",
		"schema_key": "0000000000000000000000000000000000000000",
		"sort_keys":  []any{goavro.Union("long", at.UnixMilli()), goavro.Union("string", file), position},
		"source_metadata": map[string]any{
			"table": "orders", "database": "shop", "primary_keys": []any{"id"}, "log_file": goavro.Union("string", file), "log_position": position,
			"change_type": goavro.Union("string", op.String()), "is_deleted": goavro.Union("boolean", op.Deletes()), "sequence": sequence,
		},
		"payload": map[string]any{
			"id": goavro.Union("string", strconv.FormatUint(id, 10)), "customer_id": goavro.Union("int", row[1]),
			"status": goavro.Union("string", [...]string{"", "new", "paid", "shipped", "cancelled"}[row[2].(int64)]),
			"total":  goavro.Union("bytes.decimal", total), "weight": goavro.Union("double", row[4]),
			"email": goavro.Union("string", row[5]), "note": goavro.Union("string", row[6]), "attrs": goavro.Union("string", row[7]),
			"created_at": goavro.Union("long.timestamp-micros", row[8]), "updated_at": goavro.Union("long.timestamp-micros", row[9]),
		},
	}
}
