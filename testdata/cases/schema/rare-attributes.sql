-- A new table costs no backfill, however it is spelt.
-- load
CREATE TABLE raw (id INT PRIMARY KEY, a CHAR(3), b VARCHAR(4), c TEXT, d TINYTEXT, e TEXT(70000), f ENUM('x ', 'y'), g VARCHAR(2) CHARACTER SET utf8mb4, h CHAR(2) BINARY) DEFAULT CHARSET=binary;
INSERT INTO raw VALUES (1, 'a', 'b ', 'c', 'd', 'e', 1, 'é', 'h');
CREATE TABLE owner (id INT SERIAL DEFAULT VALUE, a CHAR(2) BYTE, b CHAR(2) ASCII, c VARCHAR(2) UNICODE, d ENUM(0x61, x'62'), e VARCHAR(2) COLLATE `binary`) INSERT_METHOD = NO PASSWORD = 'unused' CONNECTION = '';
INSERT INTO owner VALUES (1, 'a', 'é', 'ü', 2, 'e'), (2, NULL, NULL, NULL, NULL, NULL);
CREATE TABLE pet (id INT PRIMARY KEY, owner INT REFERENCES owner (id) ON DELETE CASCADE); INSERT INTO pet VALUES (1, 1), (2, 2);
CREATE TABLE kept (id INT NOT NULL) ENGINE = CSV; INSERT INTO kept VALUES (1);
SET explicit_defaults_for_timestamp = OFF; CREATE TABLE timed (id INT PRIMARY KEY, at TIMESTAMP); INSERT INTO timed VALUES (1, NULL);
-- sync
DELETE FROM owner WHERE id = 2;
-- source: SELECT id, HEX(a), HEX(b), HEX(c), HEX(d), HEX(e), g, HEX(h) FROM app.raw
-- replica: SELECT id, hex(a), hex(b), hex(c), hex(d), hex(e), g, hex(h) FROM app.raw
-- same: SELECT id, b, c, d FROM app.owner
-- same: SELECT id FROM app.pet
-- same: SELECT id FROM app.kept
-- same: SELECT id FROM app.timed
