-- Cascades go down a tree, through keys that they change, by text in another case, and into tables without a key.
-- needs: not 5.7
CREATE TABLE land (code VARCHAR(5) PRIMARY KEY, dial INT UNIQUE);
CREATE TABLE town (land VARCHAR(5), n INT, PRIMARY KEY (land, n), FOREIGN KEY (land) REFERENCES land (code) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE lane (land VARCHAR(5), town INT, name TEXT, FOREIGN KEY (land, town) REFERENCES town (land, n) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE phone (id INT PRIMARY KEY, dial INT, FOREIGN KEY (dial) REFERENCES land (dial) ON UPDATE SET NULL ON DELETE CASCADE);
CREATE TABLE post (id INT PRIMARY KEY, reply INT, FOREIGN KEY (reply) REFERENCES post (id) ON DELETE CASCADE);
INSERT INTO land VALUES ('fr', 33), ('de', 49), ('it', 39); INSERT INTO town VALUES ('FR', 1), ('de', 1), ('it', 1);
INSERT INTO lane VALUES ('Fr', 1, 'a'), ('Fr', 1, 'a'), ('de', 1, 'b'), ('it', 1, 'c'); INSERT INTO phone VALUES (1, 33), (2, 49), (3, 39);
INSERT INTO post VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, NULL), (6, 5);
CREATE TABLE crew (id INT PRIMARY KEY, post INT, mate INT, FOREIGN KEY (post) REFERENCES post (id) ON DELETE CASCADE, FOREIGN KEY (mate) REFERENCES crew (id) ON DELETE SET NULL);
INSERT INTO crew VALUES (1, 1, NULL), (2, 1, 1), (3, 6, 2);
-- sync
UPDATE land SET code = 'gaul' WHERE code = 'fr'; INSERT INTO town VALUES ('gaul', 2); INSERT INTO lane VALUES ('gaul', 2, 'd'); DELETE FROM town WHERE land = 'gaul' AND n = 2;
DELETE FROM lane WHERE name = 'a' LIMIT 1; UPDATE land SET dial = 0 WHERE code = 'gaul';
DELETE FROM land WHERE code = 'de'; INSERT INTO land VALUES ('de', 49); INSERT INTO town VALUES ('de', 1); INSERT INTO lane VALUES ('de', 1, 'e');
INSERT INTO post VALUES (7, 4); UPDATE post SET reply = 5 WHERE id = 4; DELETE FROM post WHERE id = 1;
SET foreign_key_checks = 0; DELETE FROM land WHERE code = 'it'; SET foreign_key_checks = 1;
-- sync
RENAME TABLE land TO realm; ALTER TABLE realm RENAME COLUMN code TO name; ALTER TABLE town ADD size INT DEFAULT 3;
UPDATE realm SET name = 'fr' WHERE name = 'gaul'; ALTER TABLE post DROP FOREIGN KEY post_ibfk_1; DELETE FROM post WHERE id = 5;
-- same: SELECT land, n, size FROM app.town
-- same: SELECT land, town, name FROM app.lane
-- same: SELECT id, dial FROM app.phone
-- same: SELECT id, reply FROM app.post
-- same: SELECT id, post, mate FROM app.crew
