-- MINIMAL and NOBLOB images cost no backfill: their rows are read by key.
CREATE TABLE jar (id INT PRIMARY KEY, qty INT DEFAULT 3, memo TEXT); CREATE TABLE lid (n INT, memo TEXT);
CREATE TABLE tag (day DATE, name VARCHAR(9), memo TEXT, n INT, PRIMARY KEY (day, name));
CREATE TABLE seal (id INT PRIMARY KEY, jar INT, FOREIGN KEY (jar) REFERENCES jar (id) ON DELETE CASCADE);
CREATE TABLE cork (z INT NOT NULL, a INT NOT NULL, n INT, UNIQUE (z), UNIQUE (a)); INSERT INTO cork VALUES (1, 2, 3);
SET sql_mode = 'ALLOW_INVALID_DATES';
INSERT INTO jar VALUES (1, 5, 'a'), (2, 5, 'b'), (3, 5, 'c'), (4, 5, 'd'); INSERT INTO lid VALUES (1, 'a'), (1, 'a'); INSERT INTO seal VALUES (1, 3), (2, 1);
INSERT INTO tag VALUES ('0000-00-00', 'é', 'a', 1), ('2020-02-30', 'b', 'b', 1), ('2020-02-03', 'c', 'c', 1);
-- sync
SET binlog_row_image = 'MINIMAL', sql_mode = 'ALLOW_INVALID_DATES';
UPDATE jar SET qty = 6 WHERE id = 1; UPDATE jar SET id = 20 WHERE id = 2; DELETE FROM jar WHERE id = 3; INSERT INTO jar (id) VALUES (5), (6); DELETE FROM jar WHERE id = 6;
UPDATE cork SET n = 4; UPDATE lid SET n = 2 LIMIT 1; UPDATE tag SET n = 2; UPDATE tag SET name = 'C' WHERE name = 'c';
-- sync
SET binlog_row_image = 'NOBLOB';
UPDATE jar SET qty = 7 WHERE id = 4; UPDATE jar SET memo = 'new' WHERE id = 1; ALTER TABLE jar ADD size INT DEFAULT 1;
-- same: SELECT id, qty, memo, size FROM app.jar
-- same: SELECT z, a, n FROM app.cork
-- same: SELECT n, memo FROM app.lid
-- same: SELECT name, memo, n FROM app.tag
-- same: SELECT id, jar FROM app.seal
