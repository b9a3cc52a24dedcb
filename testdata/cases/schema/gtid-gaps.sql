-- A gap in the GTID set is still owed after a restart.
-- needs: MySQL, not 5.7
CREATE TABLE ticket (id INT PRIMARY KEY);
-- sync
SET @id = UUID();
SET gtid_next = CONCAT(@id, ':1'); INSERT INTO ticket VALUES (1);
SET gtid_next = CONCAT(@id, ':3'); INSERT INTO ticket VALUES (3);
SET gtid_next = 'AUTOMATIC'; CREATE TABLE origin (id CHAR(36) PRIMARY KEY) SELECT @id AS id;
-- sync
SELECT id INTO @id FROM origin;
SET gtid_next = CONCAT(@id, ':2'); INSERT INTO ticket VALUES (2);
SET gtid_next = 'AUTOMATIC';
-- same: SELECT id FROM app.ticket
