-- Rows that the log takes back may be more than can be held until the end of their transaction.
-- needs: no GTIDs
-- resyncs: tome, note
CREATE TABLE note (id INT PRIMARY KEY) ENGINE=MyISAM;
CREATE TABLE tome (id INT PRIMARY KEY, body LONGTEXT);
-- sync
BEGIN; INSERT INTO tome VALUES (1, 'kept'); SAVEPOINT s; INSERT INTO tome VALUES (2, REPEAT('a', 3000000)), (3, REPEAT('b', 3000000));
INSERT INTO note VALUES (1); CREATE TEMPORARY TABLE scrap (n INT); ROLLBACK TO s; COMMIT;
-- same: SELECT id FROM app.tome
-- source: SELECT 0
-- replica: SELECT count(*) FROM app_log.tome_log WHERE id > 1
