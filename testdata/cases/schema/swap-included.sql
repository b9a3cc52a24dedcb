-- pt-online-schema-change on a table that is included by name. Its triggers keep the copy current, and foreign keys are rebuilt.
-- flags: --include=app.kite --include=app.tail
CREATE TABLE kite (id INT PRIMARY KEY, span INT); INSERT INTO kite VALUES (1, 10), (2, 20);
CREATE TABLE tail (id INT PRIMARY KEY, kite INT, CONSTRAINT flies FOREIGN KEY (kite) REFERENCES kite (id) ON DELETE CASCADE); INSERT INTO tail VALUES (1, 1), (2, 2);
-- sync
CREATE TABLE `app`.`_kite_new` (`id` int NOT NULL, `span` int DEFAULT NULL, PRIMARY KEY (`id`)) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;
ALTER TABLE `app`.`_kite_new` MODIFY span VARCHAR(9); ALTER TABLE _kite_new CONVERT TO CHARACTER SET latin1;
CREATE TRIGGER pt_osc_app_kite_upd AFTER UPDATE ON kite FOR EACH ROW REPLACE INTO _kite_new (id, span) VALUES (NEW.id, NEW.span);
UPDATE kite SET span = 11 WHERE id = 1; INSERT IGNORE INTO _kite_new SELECT * FROM kite;
-- sync
RENAME TABLE kite TO _kite_old, _kite_new TO kite;
ALTER TABLE tail DROP FOREIGN KEY flies, ADD CONSTRAINT _flies FOREIGN KEY (kite) REFERENCES kite (id) ON DELETE CASCADE;
DROP TABLE _kite_old; DELETE FROM kite WHERE id = 2;
-- same: SELECT id, span FROM app.kite
-- same: SELECT id, kite FROM app.tail
