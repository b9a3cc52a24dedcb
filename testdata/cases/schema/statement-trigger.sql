-- A statement in the log hides the rows that its triggers change, in any schema.
-- resyncs: door, annex.trail
CREATE DATABASE annex;
CREATE TABLE annex.trail (id INT PRIMARY KEY); CREATE TABLE door (id INT PRIMARY KEY);
CREATE TRIGGER record AFTER INSERT ON door FOR EACH ROW INSERT INTO annex.trail VALUES (NEW.id);
-- sync
SET binlog_format = 'STATEMENT';
INSERT INTO door VALUES (1);
-- same: SELECT id FROM app.door
-- same: SELECT id FROM annex.trail
