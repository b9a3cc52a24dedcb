package harness

import (
	"millrace/internal/pgtest"
)

// EveryPostgresType creates the table kinds, with one row and a column for each form that a value has in the files.
const EveryPostgresType = `CREATE TABLE kinds (id int PRIMARY KEY, b bool, f real, d numeric(5,2), n numeric, v varchar(5), j jsonb, y bytea, bits varbit, day date, t time, z timetz,
	w timestamp, at timestamptz, again timestamptz, span interval, r int[], s text[], js json[], m money, gone date, p point); INSERT INTO kinds VALUES (1, true, 'NaN', -1.25, 1.500, 'né', '{"a":1}', '\x00ff', B'101', '2024-02-29', '01:02:03', '01:02:03-05:30',
	'2001-09-09 01:46:40.5', '2001-09-09 01:46:40.5+00', NULL, '1 year 2 mons 3 days 25 hours', '{{7,NULL}}', '{"a b"}', '{"[1]"}', '12.34', 'infinity', '(1,2)')`

// Session is a connection of the application's to PostgreSQL, for transactions that stay open.
func (s Source) Session() (run func(statements string)) {
	s.T.Helper()
	c, err := s.Postgres.Connect(pgtest.Database)
	Must(s.T, err)
	s.T.Cleanup(c.Leave)
	run = func(statements string) {
		s.T.Helper()
		_, err := c.Rows(statements)
		Must(s.T, err)
	}
	run(pgtest.AsOwner)
	return run
}
