-- Without strict mode the server cuts a default in brackets to size, and may zero a date that it copies.
-- needs: MySQL, not 5.7
-- resyncs: cut, dated
CREATE TABLE cut (id INT PRIMARY KEY); CREATE TABLE dated (id INT PRIMARY KEY, d DATETIME);
SET sql_mode = ''; INSERT INTO cut VALUES (1); INSERT INTO dated VALUES (1, '2020-00-15');
-- sync
SET sql_mode = ''; ALTER TABLE cut ADD n TINYINT DEFAULT (300), ADD t VARCHAR(2) DEFAULT ('ab');
SET sql_mode = 'NO_ZERO_IN_DATE'; ALTER TABLE dated MODIFY d DATETIME(6);
-- same: SELECT id, n, t FROM app.cut
-- source: SELECT CAST(d AS CHAR) FROM app.dated
-- replica: SELECT _metadata_original->>'d' FROM app.dated
