-- An ALTER that copies a table computes its stored columns again, under the settings of its own session. One that is done in place does not.
-- resyncs: term, visit
-- load
SET time_zone = '+00:00';
CREATE TABLE term (id INT PRIMARY KEY, n INT, at TIMESTAMP NULL, d DATE AS (DATE(at)) STORED); INSERT INTO term (id, n, at) VALUES (1, 1, '2024-05-01 23:00:00');
CREATE TABLE visit LIKE term; INSERT INTO visit (id, n, at) SELECT id, n, at FROM term;
CREATE TABLE kept LIKE term; INSERT INTO kept (id, n, at) SELECT id, n, at FROM term;
-- sync
SET time_zone = '+09:00';
ALTER TABLE term ADD m INT, ALGORITHM = COPY; ALTER TABLE visit MODIFY n BIGINT; ALTER TABLE kept ADD INDEX (n), ALGORITHM = INPLACE;
-- same: SELECT id, CAST(d AS CHAR) FROM app.term
-- same: SELECT id, CAST(d AS CHAR) FROM app.kept
-- same: SELECT id, CAST(d AS CHAR) FROM app.visit
