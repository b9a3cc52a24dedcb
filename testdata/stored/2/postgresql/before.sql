-- PostgreSQL's types, a large value, partitions, a table with no key, one that cannot stream, and modes. The last cut is not merged.
-- All DDL comes before the first run, so that it has the same transaction ids on the stand-in.
@ source postgresql
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE kinds (id int PRIMARY KEY, b bool, f real, d numeric(5,2), n numeric, j jsonb, y bytea, day date, at timestamptz, span interval, r int[], m mood, u uuid);
CREATE TABLE orders (id int PRIMARY KEY, n int, card text, large text);
ALTER TABLE orders ALTER large SET STORAGE EXTERNAL;
CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (10); CREATE TABLE parts_high PARTITION OF parts DEFAULT;
CREATE TABLE keyless (n int); ALTER TABLE keyless REPLICA IDENTITY FULL;
CREATE TABLE copied (n int); CREATE TABLE soft (id int PRIMARY KEY, n int); CREATE TABLE appended (id int PRIMARY KEY, n int);
CREATE PUBLICATION millrace FOR TABLE kinds, orders, parts, keyless, soft, appended WITH (publish_via_partition_root = true);
INSERT INTO kinds VALUES (1, true, 'NaN', -1.25, 1.500, '{"a": 1}', '\x00ff', 'infinity', '2001-09-09 01:46:40.5+00', '1 year 3 days 25 hours', '{{7,NULL}}', 'low', '00000000-0000-0000-0000-000000000001');
INSERT INTO orders VALUES (1, 0, '4111', repeat('x', 2100)), (2, 0, '4222', NULL); INSERT INTO parts VALUES (1, 0), (11, 0); INSERT INTO keyless VALUES (1), (1), (2);
INSERT INTO copied VALUES (1); INSERT INTO soft VALUES (1, 1), (2, 2), (3, 3); INSERT INTO appended VALUES (1, 1);
@ sync
INSERT INTO kinds (id, d, day, m) VALUES (2, 'NaN', '2024-02-29', 'high'); UPDATE parts SET id = 12 WHERE id = 1; DELETE FROM keyless WHERE n = 2;
DELETE FROM soft WHERE id = 1; UPDATE appended SET n = 2;
@ sync
UPDATE orders SET id = 3 WHERE id = 2; UPDATE kinds SET b = false WHERE id = 1; DELETE FROM soft WHERE id = 2; DELETE FROM appended; INSERT INTO copied VALUES (2);
@ sync --only=capture
