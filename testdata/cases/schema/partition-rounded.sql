-- A bound with more digits than its column is not where it seems to be.
-- resyncs: tick
CREATE TABLE tick (id INT, at DATETIME) PARTITION BY RANGE COLUMNS (at) (PARTITION a VALUES LESS THAN ('2024-01-31 23:59:59.4'), PARTITION b VALUES LESS THAN (MAXVALUE));
INSERT INTO tick VALUES (1, '2024-01-31 23:59:59'), (2, '2024-01-01');
-- sync
ALTER TABLE tick DROP PARTITION a;
-- same: SELECT id FROM app.tick
