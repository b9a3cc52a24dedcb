package daemon

import (
	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"google.golang.org/protobuf/proto"

	"millrace/change"
)

// Datastream has messages of its own for each kind of source, though they say the same.

// Login is what the profile of any source holds. Its secrets point into the profile, where that has a place for them.
type Login struct {
	Dialect change.Dialect
	// Field is the profile's name for it.
	Field                            string
	Host, User, Database, ServerName string
	Port                             int32
	TLS                              bool
	Password, CA, Certificate, Key   *string
	// Set says which of the CA, the certificate and the key it is to have, though it may not show them.
	Set [3]bool
}

// LoginOf is nil for a destination's profile.
func LoginOf(p *pb.ConnectionProfile) *Login {
	l := &Login{CA: new(""), Certificate: new(""), Key: new("")}
	if m := p.GetMysqlProfile(); m != nil {
		l.Field, l.Host, l.Port, l.User, l.Password = "mysqlProfile", m.Hostname, m.Port, m.Username, &m.Password
		if ssl := m.SslConfig; ssl != nil {
			// gcloud sends an empty one when it is given no flag for TLS.
			l.TLS, l.CA, l.Certificate, l.Key = proto.Size(ssl) > 0, &ssl.CaCertificate, &ssl.ClientCertificate, &ssl.ClientKey
			l.Set = [3]bool{ssl.CaCertificateSet, ssl.ClientCertificateSet, ssl.ClientKeySet}
		}
		return l
	}
	g := p.GetPostgresqlProfile()
	if g == nil {
		return nil
	}
	l.Dialect, l.Field, l.Host, l.Port, l.User, l.Password, l.Database = change.PostgreSQL, "postgresqlProfile", g.Hostname, g.Port, g.Username, &g.Password, g.Database
	if l.TLS = g.SslConfig != nil; g.SslConfig.GetServerVerification() != nil {
		ssl := g.SslConfig.GetServerVerification()
		l.CA, l.ServerName, l.Set[0] = &ssl.CaCertificate, ssl.ServerCertificateHostname, true
	} else if ssl := g.SslConfig.GetServerAndClientVerification(); ssl != nil {
		l.CA, l.Certificate, l.Key, l.ServerName, l.Set = &ssl.CaCertificate, &ssl.ClientCertificate, &ssl.ClientKey, ssl.ServerCertificateHostname, [3]bool{true, true, true}
	}
	return l
}

// CommonTree gives the names of PostgreSQL's tree in MySQL's, which stands for both.
func CommonTree(tree *pb.PostgresqlRdbms) *pb.MysqlRdbms {
	if tree == nil {
		return nil
	}
	common := new(pb.MysqlRdbms)
	for _, schema := range tree.PostgresqlSchemas {
		database := &pb.MysqlDatabase{Database: schema.Schema}
		for _, t := range schema.PostgresqlTables {
			table := &pb.MysqlTable{Table: t.Table}
			for _, c := range t.PostgresqlColumns {
				table.MysqlColumns = append(table.MysqlColumns, &pb.MysqlColumn{Column: c.Column})
			}
			database.MysqlTables = append(database.MysqlTables, table)
		}
		common.MysqlDatabases = append(common.MysqlDatabases, database)
	}
	return common
}

// PostgresTree is the way back, with all that is known of the columns.
func PostgresTree(common *pb.MysqlRdbms) *pb.PostgresqlRdbms {
	if common == nil {
		return nil
	}
	tree := new(pb.PostgresqlRdbms)
	for _, database := range common.MysqlDatabases {
		schema := &pb.PostgresqlSchema{Schema: database.Database}
		for _, t := range database.MysqlTables {
			table := &pb.PostgresqlTable{Table: t.Table}
			for _, c := range t.MysqlColumns {
				table.PostgresqlColumns = append(table.PostgresqlColumns, &pb.PostgresqlColumn{
					Column: c.Column, DataType: c.DataType, Length: c.Length, Precision: c.Precision, Scale: c.Scale,
					PrimaryKey: c.PrimaryKey, Nullable: c.Nullable, OrdinalPosition: c.OrdinalPosition,
				})
			}
			schema.PostgresqlTables = append(schema.PostgresqlTables, table)
		}
		tree.PostgresqlSchemas = append(tree.PostgresqlSchemas, schema)
	}
	return tree
}
