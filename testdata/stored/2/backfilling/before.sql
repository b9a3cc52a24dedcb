-- A second backfill of each kind of table has begun. Some of its rows are merged, some are only in cuts, and some are not read.
@ source mysql
CREATE TABLE plain (id INT PRIMARY KEY, n INT); CREATE TABLE soft LIKE plain; CREATE TABLE appended LIKE plain; CREATE TABLE shaped LIKE plain;
INSERT INTO plain WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 200) SELECT n, n FROM s;
INSERT INTO soft SELECT * FROM plain; INSERT INTO appended SELECT * FROM plain; INSERT INTO shaped SELECT * FROM plain;
@ sync
-- Only the backfill can bring these deletes.
SET sql_log_bin = 0; DELETE FROM plain WHERE id = 2; DELETE FROM soft WHERE id = 2; DELETE FROM shaped WHERE id = 2; SET sql_log_bin = 1;
@ millrace backfill app.*
@ interrupt-backfill soft --backfill-workers=32 --backfill-rows-per-second=4
UPDATE plain SET n = 100 WHERE id = 1; DELETE FROM soft WHERE id = 1; UPDATE appended SET n = 100 WHERE id = 1; UPDATE shaped SET n = 100 WHERE id = 1;
@ interrupt-backfill soft --backfill-workers=32 --backfill-rows-per-second=4 --only=capture
