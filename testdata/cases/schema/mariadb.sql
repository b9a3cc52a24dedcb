-- MariaDB's own types, hidden hash columns, compressed events and DDL.
-- needs: MariaDB
-- resyncs: late
CREATE TABLE late (id INT PRIMARY KEY); INSERT INTO late VALUES (1);
CREATE TABLE host (id UUID PRIMARY KEY, four INET4, six INET6, url TEXT, n INT, UNIQUE (url), UNIQUE (n) USING HASH);
CREATE TABLE page (body TEXT NOT NULL, n INT, UNIQUE (body));
-- sync
SET GLOBAL log_bin_compress = ON, log_bin_compress_min_len = 10;
INSERT INTO host VALUES ('123e4567-e89b-12d3-a456-426655440000', '10.0.0.0', '::', REPEAT('u', 900), 1), ('00000000-0000-0000-0000-000000000000', '0.0.0.0', '::1', 'b', 2),
  ('f81d4fae-7dec-41d0-a765-00a0c91e6bf6', '255.1.2.3', '::ffff:1.2.3.4', 'c', 3), ('018f3c1e-7dec-71d0-a765-00a0c91e6bf6', NULL, '::1.2.3.4', 'd', 4),
  ('ffffffff-ffff-ffff-ffff-ffffffffffff', NULL, '1:0:2:3:4:5:6:7', 'e', 5), (UUID(), NULL, '2001:db8:0:0:1:0:0:0', 'f', 6), (UUID(), NULL, '1:0:0:2:0:0:3:4', 'g', 7);
INSERT INTO page VALUES ('a', 1), ('b', 2); UPDATE page SET n = 3 WHERE n = 1; UPDATE page SET body = 'c' WHERE n = 2;
ALTER TABLE host ADD COLUMN IF NOT EXISTS seen UUID NOT NULL, DROP COLUMN IF EXISTS nothing, DROP INDEX n; UPDATE host SET n = 9 WHERE n = 2;
SET binlog_row_image = 'MINIMAL'; UPDATE host SET n = 10 WHERE n = 3;
CREATE OR REPLACE TABLE spare (doc JSON); INSERT INTO spare VALUES ('[1]'); CREATE OR REPLACE TABLE spare (n INT) SELECT 4 AS n;
CREATE INDEX IF NOT EXISTS by_n ON page (n); ALTER TABLE page ADD INDEX IF NOT EXISTS by_n (n), DROP FOREIGN KEY IF EXISTS none, MODIFY COLUMN IF EXISTS n BIGINT;
ALTER TABLE late ADD n INT DEFAULT 1, ALTER n SET DEFAULT 2;
SET GLOBAL log_bin_compress = OFF;
-- same: SELECT id, n FROM app.late
-- same: SELECT id, four, six, url, n, seen FROM app.host
-- same: SELECT body, n FROM app.page
-- same: SELECT n FROM app.spare
