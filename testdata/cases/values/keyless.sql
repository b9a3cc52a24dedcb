-- Without a key, each change takes or gives one copy of a row.
CREATE TABLE tick (rowid INT, f DOUBLE, d DATE, t TEXT, twice INT AS (rowid * 2) VIRTUAL);
CREATE TABLE tock (n INT) ENGINE=MyISAM;
CREATE TABLE tuck (code INT NOT NULL, n INT, UNIQUE (n), UNIQUE (code));
SET sql_mode = 'ALLOW_INVALID_DATES';
INSERT INTO tick (rowid, f, d, t) VALUES (1, 0, '0000-00-00', 'a'), (1, 0, '2001-02-30', 'a'), (1, 0, NULL, 'A'), (1, 0, NULL, 'a'), (1, 0, NULL, 'a');
INSERT INTO tock VALUES (1), (1), (NULL);
INSERT INTO tuck VALUES (1, NULL), (2, NULL);
-- sync
SET sql_mode = 'ALLOW_INVALID_DATES';
DELETE FROM tick WHERE d = '2001-02-30'; DELETE FROM tick WHERE d IS NULL AND t = BINARY 'a' LIMIT 1;
INSERT INTO tock VALUES (1), (NULL), (2), (2); DELETE FROM tock WHERE n = 1 LIMIT 2; UPDATE tock SET n = 3 WHERE n IS NULL LIMIT 1;
DELETE FROM tock WHERE n = 2 LIMIT 1; UPDATE tuck SET n = 5 WHERE code = 2;
-- source: SELECT rowid, f, CAST(d AS CHAR), t, twice FROM app.tick
-- replica: SELECT rowid, f, _metadata_original->>'d', t, twice FROM app.tick
-- same: SELECT n FROM app.tock
-- same: SELECT code, n FROM app.tuck
