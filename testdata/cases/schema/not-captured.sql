-- DDL on a table that is not captured disturbs nothing, even if a captured one refers to it.
-- flags: --exclude=app.mast --exclude=app.pole --exclude=app.junk
-- resyncs: sail
CREATE TABLE mast (id INT PRIMARY KEY, n INT); CREATE TABLE hull (id INT PRIMARY KEY, mast INT, FOREIGN KEY (mast) REFERENCES mast (id));
CREATE TABLE sail (id INT PRIMARY KEY, mast INT, FOREIGN KEY (mast) REFERENCES mast (id) ON DELETE CASCADE);
INSERT INTO mast VALUES (1, 1), (2, 2); INSERT INTO sail VALUES (1, 1), (2, 2); INSERT INTO hull VALUES (1, 1);
-- sync
CREATE TABLE junk (g POINT); ALTER TABLE junk ADD n INT AS (1) STORED; TRUNCATE junk; DROP TABLE junk;
ALTER TABLE mast MODIFY n CHAR(3); RENAME TABLE mast TO pole;
-- sync
DELETE FROM pole WHERE id = 2;
-- same: SELECT id, mast FROM app.sail UNION ALL SELECT id, mast FROM app.hull
