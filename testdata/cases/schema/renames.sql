-- Tables trade names and schemas, and take their rows along. A new table has its database's character set of the time.
-- needs: not 5.7
CREATE DATABASE annex CHARACTER SET latin1;
CREATE TABLE oak (id INT PRIMARY KEY, t VARCHAR(3)); CREATE TABLE elm (n INT); CREATE TABLE annex.fir (t TEXT);
ALTER DATABASE annex CHARACTER SET cp1251; CREATE TABLE annex.yew (t TEXT);
INSERT INTO oak VALUES (1, 'a'); INSERT INTO elm VALUES (2), (2); INSERT INTO annex.fir VALUES ('é'); INSERT INTO annex.yew VALUES ('ж');
-- sync
INSERT INTO oak VALUES (2, 'b');
RENAME TABLE oak TO spare, elm TO oak, spare TO elm; DELETE FROM oak LIMIT 1; UPDATE elm SET t = 'c' WHERE id = 1;
ALTER TABLE annex.fir RENAME TO app.fir, ADD n INT DEFAULT 1; CREATE TABLE annex.fir (id INT PRIMARY KEY); INSERT INTO annex.fir VALUES (9);
CREATE TABLE IF NOT EXISTS ash (id INT PRIMARY KEY); INSERT INTO ash VALUES (1); CREATE TABLE IF NOT EXISTS ash (other INT);
-- same: SELECT n FROM app.oak
-- same: SELECT id, t FROM app.elm
-- same: SELECT t, n FROM app.fir
-- same: SELECT t FROM annex.yew
-- same: SELECT id FROM annex.fir UNION ALL SELECT id FROM app.ash
-- same: SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema IN ('app', 'annex')
