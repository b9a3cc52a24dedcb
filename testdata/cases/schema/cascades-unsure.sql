-- InnoDB pads a CHAR, a virtual column follows its foreign key, and a session may have an engine that ignores those keys.
-- flags: --exclude=app.mid
-- resyncs: padded, fed, loose, kid
CREATE TABLE code (k CHAR(4) PRIMARY KEY, n INT UNIQUE);
CREATE TABLE padded (id INT PRIMARY KEY, k VARCHAR(4), FOREIGN KEY (k) REFERENCES code (k) ON UPDATE CASCADE);
CREATE TABLE fed (id INT PRIMARY KEY, n INT, twice INT AS (n * 2), FOREIGN KEY (n) REFERENCES code (n) ON DELETE SET NULL);
CREATE TABLE mid (id INT PRIMARY KEY, n INT); CREATE TABLE kid (id INT PRIMARY KEY, mid INT, FOREIGN KEY (mid) REFERENCES mid (id) ON DELETE CASCADE);
SET default_storage_engine = MyISAM; CREATE TABLE loose (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES code (n) ON DELETE CASCADE);
INSERT INTO code VALUES ('aaaa', 1), ('z', 2); INSERT INTO padded VALUES (1, 'aaaa'); INSERT INTO fed (id, n) VALUES (1, 2); INSERT INTO loose VALUES (1, 2);
INSERT INTO mid VALUES (1, 2); INSERT INTO kid VALUES (1, 1);
-- sync
CREATE TABLE _mid_new (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES code (n) ON DELETE CASCADE); INSERT INTO _mid_new SELECT * FROM mid;
SET foreign_key_checks = 0; DROP TABLE mid; RENAME TABLE _mid_new TO mid;
-- sync
UPDATE code SET k = 'b' WHERE n = 1; DELETE FROM code WHERE n = 2;
-- same: SELECT id, HEX(k) FROM app.padded
-- same: SELECT id, n, twice FROM app.fed
-- same: SELECT id FROM app.loose UNION ALL SELECT id FROM app.kid
-- source: SELECT 0
-- replica: SELECT count(*) FROM information_schema.tables WHERE table_name LIKE '%mid%'
