-- Soft-delete, append-only and staging-only tables, with unmerged rows and DDL.
@ source mysql
CREATE TABLE soft (id INT PRIMARY KEY, price DECIMAL(7,2)); CREATE TABLE soft_truncated LIKE soft; CREATE TABLE appended LIKE soft; CREATE TABLE staged LIKE soft;
CREATE TABLE soft_child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES soft (id) ON DELETE CASCADE);
CREATE TABLE appended_keyless (n INT);
INSERT INTO soft VALUES (1, 1.5), (2, 2.5), (3, NULL), (4, 4), (5, 5); INSERT INTO soft_child VALUES (1, 1), (2, 2), (3, 3);
INSERT INTO soft_truncated VALUES (1, 1), (2, 2); INSERT INTO appended VALUES (1, 1), (2, 2); INSERT INTO staged VALUES (1, 1); INSERT INTO appended_keyless VALUES (1), (1);
@ sync
DELETE FROM soft WHERE id = 1; UPDATE soft SET id = 40 WHERE id = 4; TRUNCATE soft_truncated; INSERT INTO soft_truncated VALUES (2, 20);
UPDATE appended SET price = 10 WHERE id = 1; DELETE FROM appended WHERE id = 2; UPDATE staged SET price = 2; DELETE FROM appended_keyless LIMIT 1;
@ sync
DELETE FROM soft WHERE id = 2; UPDATE appended SET id = 3; INSERT INTO staged VALUES (2, 2);
@ sync --only=capture
ALTER TABLE soft ADD note VARCHAR(9) DEFAULT 'old'; ALTER TABLE appended ADD note VARCHAR(9); INSERT INTO appended VALUES (4, 4, 'new');
@ sync --only=capture
