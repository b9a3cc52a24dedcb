-- An update leaves out the large values that it does not change.
CREATE TABLE essay (id int PRIMARY KEY, rev int, body text);
ALTER TABLE essay ALTER body SET STORAGE EXTERNAL;
CREATE TABLE whole (LIKE essay INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE loose (LIKE essay INCLUDING STORAGE); ALTER TABLE loose REPLICA IDENTITY FULL;
CREATE TABLE named (name text PRIMARY KEY, rev int); ALTER TABLE named ALTER name SET STORAGE EXTERNAL;
INSERT INTO essay VALUES (1, 1, repeat('a', 20000)), (2, 1, repeat('b', 20000)), (4, 1, repeat('d', 20000)), (5, 1, repeat('e', 20000));
INSERT INTO whole TABLE essay; INSERT INTO loose TABLE essay; INSERT INTO named VALUES (repeat('k', 2500), 1), (repeat('l', 2500), 1);
-- sync
UPDATE essay SET rev = 2 WHERE id = 1;
UPDATE essay SET body = 'short' WHERE id = 2;
INSERT INTO essay VALUES (3, 1, repeat('c', 20000)); UPDATE essay SET rev = 2 WHERE id = 3;
UPDATE essay SET id = 40 WHERE id = 4; UPDATE essay SET id = 4 WHERE id = 5;
UPDATE whole SET id = -id; UPDATE loose SET rev = 2; UPDATE named SET rev = 2;
-- sync
UPDATE essay SET rev = 3 WHERE id = 40; DELETE FROM essay WHERE id = 40; DELETE FROM loose WHERE id = 1; DELETE FROM named WHERE name LIKE 'l%';
-- same: SELECT id, rev, length(body), md5(body) FROM app.essay
-- same: SELECT id, rev, md5(body) FROM app.whole
-- same: SELECT id, rev, md5(body) FROM app.loose
-- same: SELECT md5(name), rev FROM app.named
-- source: SELECT 0
-- replica: SELECT count(*) FROM app_log.essay_log e WHERE body IS NULL AND NOT _metadata_deleted AND coalesce(to_json(e) ->> '_metadata_missing', '') NOT LIKE '%body%'
