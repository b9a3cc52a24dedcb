-- Nothing of a table is sent under its name while it is another's partition, and its TRUNCATE is not sent at all.
-- resyncs: shelf, box, crate
-- load
CREATE TABLE shelf (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
CREATE TABLE box (LIKE shelf INCLUDING ALL); INSERT INTO box VALUES (1, 1); CREATE TABLE crate (LIKE shelf INCLUDING ALL); INSERT INTO crate VALUES (2, 1);
-- sync
ALTER TABLE shelf ATTACH PARTITION box FOR VALUES IN (1); ALTER TABLE shelf ATTACH PARTITION crate FOR VALUES IN (2);
UPDATE box SET n = 2; TRUNCATE crate;
ALTER TABLE shelf DETACH PARTITION box; ALTER TABLE shelf DETACH PARTITION crate;
-- same: SELECT id, n FROM app.box
-- same: SELECT id, n FROM app.crate
-- same: SELECT id, n FROM app.shelf
