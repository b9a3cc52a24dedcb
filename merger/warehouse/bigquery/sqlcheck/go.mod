module millrace/merger/warehouse/bigquery/sqlcheck

go 1.26.8

require github.com/goccy/go-googlesql v0.4.0

require github.com/goccy/googlesqlwasm2go v0.2.0 // indirect
