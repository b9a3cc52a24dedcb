-- A key from the settings may hold NULL, and two rows may share it for a while.
-- flags: --logical-key=app.tally(place,day)
CREATE TABLE tally (place INT, day DATE, n INT);
SET sql_mode = '';
INSERT INTO tally VALUES (1, NULL, 1), (2, NULL, 2), (3, NULL, 3), (NULL, NULL, 4), (NULL, '0000-00-00', 5), (0, '1970-01-01', 6), (NULL, '1970-01-01', 7);
-- sync
UPDATE tally SET n = n * 10 WHERE place IS NULL; DELETE FROM tally WHERE n = 50;
UPDATE tally SET place = place + 1 WHERE place > 0 ORDER BY place;
INSERT INTO tally VALUES (0, '1970-01-01', 60); DELETE FROM tally WHERE n = 6;
-- same: SELECT place, day, n FROM app.tally
