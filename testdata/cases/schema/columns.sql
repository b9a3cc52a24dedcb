-- Columns are dropped, renamed, swapped and moved in place. A key's zero date goes on naming its row.
-- needs: not 5.7
SET sql_mode = '';
CREATE TABLE loom (day DATE PRIMARY KEY, a INT, b INT, c TEXT, woven DATE); CREATE TABLE reel (x DATE, y DATE, z DATE);
INSERT INTO loom VALUES ('0000-00-00', 1, 2, 'one', '0000-00-00'), ('2020-00-00', 3, 4, 'two', NULL);
INSERT INTO reel VALUES ('0000-00-00', '2020-00-00', '2021-00-00'), ('0000-00-00', '2020-00-00', '2022-00-00'), (NULL, NULL, '2022-00-00');
-- sync
SET sql_mode = '';
ALTER TABLE loom RENAME COLUMN c TO thread, DROP woven;
UPDATE loom SET a = 10 WHERE a = 1;
ALTER TABLE loom CHANGE a b INT, CHANGE b a INT, CHANGE day since DATE AFTER thread;
UPDATE loom SET a = 20 WHERE b = 10; DELETE FROM loom WHERE b = 3;
ALTER TABLE loom DROP thread, ADD thread INT DEFAULT 7;
ALTER TABLE reel DROP z, CHANGE y w DATE FIRST;
DELETE FROM reel WHERE x IS NOT NULL AND YEAR(w) = 2020 LIMIT 1;
-- source: SELECT CAST(since AS CHAR), a, b, thread FROM app.loom
-- replica: SELECT _metadata_original->>'since', a, b, thread FROM app.loom
-- source: SELECT CAST(w AS CHAR), CAST(x AS CHAR) FROM app.reel
-- replica: SELECT _metadata_original->>'w', _metadata_original->>'x' FROM app.reel
