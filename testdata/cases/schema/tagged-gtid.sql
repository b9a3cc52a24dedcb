-- A tagged GTID is delivered once, also across a restart.
-- needs: MySQL 8.4
CREATE TABLE stub (n INT);
-- sync
SET gtid_next = 'AUTOMATIC:batch'; INSERT INTO stub VALUES (1); SET gtid_next = 'AUTOMATIC';
-- sync
INSERT INTO stub VALUES (2);
-- same: SELECT n FROM app.stub
