-- Rows are written while a type has other labels or one more attribute. It is then as it was.
-- resyncs: lamp, lamps, place
-- load
CREATE TYPE state AS ENUM ('on', 'off'); CREATE TYPE spot AS (x int, y int);
CREATE TABLE lamp (id int PRIMARY KEY, s state); CREATE TABLE lamps (id int PRIMARY KEY, s state[]); CREATE TABLE place (id int PRIMARY KEY, s spot);
-- sync
ALTER TYPE state RENAME VALUE 'on' TO 'x'; ALTER TYPE state RENAME VALUE 'off' TO 'on'; ALTER TYPE spot ADD ATTRIBUTE z int;
INSERT INTO lamp VALUES (1, 'on'); INSERT INTO lamps VALUES (1, '{x}'); INSERT INTO place VALUES (1, '(1,2,3)');
ALTER TYPE state RENAME VALUE 'on' TO 'off'; ALTER TYPE state RENAME VALUE 'x' TO 'on'; ALTER TYPE spot DROP ATTRIBUTE z;
-- same: SELECT id, s FROM app.lamp
-- same: SELECT id, s FROM app.lamps
-- same: SELECT id, s FROM app.place
