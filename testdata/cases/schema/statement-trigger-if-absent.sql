-- A CREATE TRIGGER IF NOT EXISTS does not say what the trigger does.
-- resyncs: door, trail
-- needs: not 5.7
CREATE TABLE door (id INT PRIMARY KEY); CREATE TABLE trail LIKE door; CREATE TRIGGER record AFTER INSERT ON door FOR EACH ROW INSERT INTO trail VALUES (NEW.id);
-- sync
CREATE TRIGGER IF NOT EXISTS record AFTER INSERT ON door FOR EACH ROW SET @unused = 1;
SET binlog_format = 'STATEMENT'; INSERT INTO door VALUES (1); DROP TRIGGER record;
-- same: SELECT id FROM app.trail
