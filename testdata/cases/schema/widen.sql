-- A type that holds all the values of the one before costs no backfill.
CREATE TABLE sack (id INT PRIMARY KEY, a TINYINT UNSIGNED, b INT UNSIGNED, c DECIMAL(4,1), d FLOAT, e VARCHAR(3) CHARACTER SET utf8mb3, f TINYBLOB,
  g ENUM('x', 'y'), h SET('x'), i DATETIME, j BIT(3), k INT NULL, l CHAR(2) CHARACTER SET utf8mb4) CHARACTER SET utf8mb4;
CREATE TABLE net (a CHAR(3), b TEXT, c ENUM('é')) CHARACTER SET utf8mb3; INSERT INTO net VALUES ('é', 'ж', 1);
SET sql_mode = '';
INSERT INTO sack VALUES (1, 255, 4294967295, -123.4, 1.1, 'é', X'00', 'y', 'x', '0000-00-00', 5, 1, 'a');
-- sync
SET sql_mode = 'STRICT_TRANS_TABLES';
ALTER TABLE sack MODIFY id BIGINT, MODIFY a SMALLINT, MODIFY b BIGINT UNSIGNED, MODIFY c DECIMAL(30,9), MODIFY d DOUBLE, MODIFY e TEXT, MODIFY f LONGBLOB;
ALTER TABLE sack MODIFY g ENUM('x', 'y', 'z'), MODIFY h SET('x', 'y'), MODIFY i DATETIME(2), MODIFY j BIT(64), MODIFY k INT NOT NULL, CHANGE l m VARCHAR(300);
INSERT INTO sack VALUES (5000000000, -1, 18446744073709551615, 0.000000001, 1.1, '😀', X'FF', 'z', 'x,y', NULL, 18446744073709551615, 2, 'b ');
ALTER TABLE net CONVERT TO CHARACTER SET utf8mb4; INSERT INTO net VALUES ('😀😀😀', REPEAT('é', 40000), 1);
-- same: SELECT a, b, c FROM app.net
-- source: SELECT id, a, b, c, d, e, HEX(f), g, h, CAST(i AS CHAR), CAST(j AS UNSIGNED), k, m FROM app.sack
-- replica: SELECT id, a, b, c, d, e, hex(f), g, h, _metadata_original->>'i', j, k, m FROM app.sack
