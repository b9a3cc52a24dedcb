-- A statement in the log costs no backfill of the tables that it only reads: a checksum, a heartbeat, a join.
-- flags: --exclude=app.pulse --exclude=audit.totals
CREATE DATABASE audit; CREATE TABLE audit.totals (name CHAR(9) PRIMARY KEY, n INT); CREATE TABLE pulse (id INT PRIMARY KEY, n INT);
CREATE TABLE item (id INT PRIMARY KEY, n INT); INSERT INTO item VALUES (1, 1), (2, 2);
CREATE VIEW large AS SELECT * FROM item WHERE n > 1;
CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n;
CREATE TRIGGER count_up BEFORE UPDATE ON item FOR EACH ROW SET NEW.n = OLD.n + 1;
-- sync
SET binlog_format = 'STATEMENT';
REPLACE INTO audit.totals SELECT 'update', twice(SUM(n)) FROM large;
INSERT INTO pulse VALUES (1, 1) ON DUPLICATE KEY UPDATE n = n + 1;
UPDATE pulse p JOIN item ON item.id = p.id SET p.n = item.n + 5;
DELETE t FROM audit.totals AS t, app.item WHERE t.n = item.n;
DELETE FROM pulse WHERE id IN (SELECT id FROM item);
-- same: SELECT id, n FROM app.item
