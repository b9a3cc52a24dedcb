-- The trigger, the view and the function that statements wrote through are gone before the log is read.
-- resyncs: door, trail, annex.pane, yard.gate, yard.bell
CREATE TABLE door (id INT PRIMARY KEY); CREATE TABLE trail LIKE door; CREATE TRIGGER record AFTER INSERT ON door FOR EACH ROW INSERT INTO trail VALUES (NEW.id);
CREATE DATABASE annex; CREATE TABLE annex.pane LIKE door; CREATE VIEW annex.glass AS SELECT * FROM annex.pane;
CREATE DATABASE yard; CREATE TABLE yard.gate LIKE door; CREATE TABLE yard.bell LIKE door;
CREATE FUNCTION yard.ring() RETURNS INT DETERMINISTIC BEGIN INSERT INTO yard.bell VALUES (1); RETURN 1; END;
-- sync
SET binlog_format = 'STATEMENT'; INSERT INTO door VALUES (1); DROP TRIGGER record;
-- sync
SET binlog_format = 'STATEMENT'; INSERT INTO annex.glass VALUES (1); DROP VIEW annex.glass;
-- sync
SET binlog_format = 'STATEMENT'; INSERT INTO yard.gate VALUES (yard.ring()); DROP FUNCTION yard.ring;
-- same: SELECT id FROM app.trail
-- same: SELECT id FROM annex.pane
-- same: SELECT id FROM yard.bell
