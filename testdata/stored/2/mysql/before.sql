-- Tables with a key, with a cascading foreign key, and with no key. The last cut is not merged.
@ source mysql
CREATE TABLE parent (id INT PRIMARY KEY, price DECIMAL(12,2), at DATETIME(6), doc JSON, tag ENUM('a', 'b'), raw VARBINARY(9));
CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
CREATE TABLE keyless (n INT, s VARCHAR(9));
INSERT INTO parent VALUES (1, 1.5, '2001-02-03 04:05:06.7', '{"a": [1]}', 'a', x'00ff'), (2, NULL, NULL, NULL, NULL, NULL), (3, -0.01, NULL, '1', 'b', '');
INSERT INTO child VALUES (1, 1), (2, 2), (3, 3);
INSERT INTO keyless VALUES (1, 'é'), (1, 'é');
@ sync
UPDATE parent SET price = 2 WHERE id = 1;
@ sync
ALTER TABLE keyless ADD extra INT DEFAULT 7;
DELETE FROM parent WHERE id = 2;
INSERT INTO keyless VALUES (2, 'x', 8);
@ sync --only=capture
