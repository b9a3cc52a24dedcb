-- A row may span several packets, from the log and from a query.
CREATE TABLE slab (id INT PRIMARY KEY, body LONGBLOB, words LONGTEXT CHARACTER SET latin1);
-- sync
INSERT INTO slab VALUES (1, REPEAT(X'00FF10', 6000000), REPEAT('é', 300000)), (2, '', '');
UPDATE slab SET words = 'x' WHERE id = 1;
-- source: SELECT id, HEX(body) = REPEAT('00FF10', 6000000), HEX(CONVERT(words USING utf8mb4)) FROM app.slab
-- replica: SELECT id, (hex(body) = repeat('00FF10', 6000000))::INT, hex(words) FROM app.slab
