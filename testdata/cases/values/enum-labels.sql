-- MySQL's catalog shows a label beyond U+FFFF as a question mark; the replica must not.
-- resyncs: mood
CREATE TABLE mood (id INT PRIMARY KEY, face ENUM('😀', '?', '😢', 'a\\b', 'x\ny') COLLATE utf8mb4_bin, tags SET('', 'é', '🌧', '🌞 up') COLLATE utf16_bin);
INSERT INTO mood VALUES (1, '😀', 'é,🌧');
-- sync
INSERT INTO mood VALUES (2, '😀', '🌧'), (3, 4, 1), (4, 5, 3);
-- sync
INSERT INTO mood VALUES (5, '😢', 15), (6, '?', 9);
-- source: SELECT id, face, CONVERT(tags USING utf8mb4) FROM app.mood
-- replica: SELECT id, face, tags FROM app.mood
