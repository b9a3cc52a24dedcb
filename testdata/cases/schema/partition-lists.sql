-- The rows of a LIST partition go with it, and so do those of a value that no list has any more. Text goes by its collation.
CREATE TABLE kind (id INT, k INT) PARTITION BY LIST (k) (PARTITION a VALUES IN (1, NULL), PARTITION b VALUES IN (2, 3), PARTITION c VALUES IN (4));
INSERT INTO kind VALUES (1, 1), (2, NULL), (3, 2), (4, 3), (5, 4), (5, 4);
CREATE TABLE region (id INT, r VARCHAR(9) CHARACTER SET utf8mb4, PRIMARY KEY (id, r)) PARTITION BY LIST COLUMNS (r) (PARTITION eu VALUES IN ('eu', 'ch'), PARTITION us VALUES IN ('us'));
INSERT INTO region VALUES (1, 'EU'), (2, 'éu'), (3, 'ch'), (4, 'US');
CREATE TABLE ring (id INT, d DATE) PARTITION BY LIST (MONTH(d)) (PARTITION odd VALUES IN (1, 3), PARTITION even VALUES IN (2, 4));
INSERT INTO ring VALUES (1, '2023-01-31'), (2, '2024-02-01'), (3, '2025-03-15');
CREATE TABLE hashed (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO hashed VALUES (1), (2);
-- sync
ALTER TABLE kind DROP PARTITION a; ALTER TABLE kind REORGANIZE PARTITION b INTO (PARTITION b VALUES IN (2), PARTITION d VALUES IN (5));
ALTER TABLE kind TRUNCATE PARTITION c; INSERT INTO kind VALUES (5, 4), (5, 4); DELETE FROM kind WHERE id = 5 LIMIT 1;
ALTER TABLE region TRUNCATE PARTITION eu; INSERT INTO region VALUES (1, 'Eu');
ALTER TABLE ring TRUNCATE PARTITION odd;
ALTER TABLE hashed TRUNCATE PARTITION ALL; INSERT INTO hashed VALUES (3);
-- same: SELECT id, k FROM app.kind
-- same: SELECT id, r FROM app.region
-- same: SELECT id FROM app.ring
-- same: SELECT id FROM app.hashed
