-- Migrations as frameworks write them. One that rewrites a parent's values leaves its children alone.
-- needs: MySQL, not 5.7
-- resyncs: author
CREATE TABLE author (id INT PRIMARY KEY, name VARCHAR(255));
CREATE TABLE book (id INT PRIMARY KEY, author INT, title VARCHAR(9), twice INT AS (id * 2) STORED, FOREIGN KEY (author) REFERENCES author (id) ON DELETE CASCADE);
INSERT INTO author VALUES (1, 'a'); INSERT INTO book (id, author, title) VALUES (1, 1, 't');
-- sync
ALTER TABLE book ADD data JSON DEFAULT ('{}') NOT NULL, ADD tags JSON DEFAULT (JSON_ARRAY()), ADD note LONGTEXT DEFAULT (_utf8mb4'') NOT NULL, ADD sold BOOL DEFAULT b'0' NOT NULL;
ALTER TABLE book ADD extra JSON NOT NULL; ALTER TABLE book MODIFY title VARCHAR(20);
SET sql_mode = 'ANSI'; CREATE INDEX by_title ON book (title); ALTER TABLE book ADD weight REAL DEFAULT 1.5;
ALTER TABLE author CHANGE name name VARCHAR(191);
-- source: SELECT id, CAST(data AS CHAR), CAST(tags AS CHAR), CAST(extra AS CHAR), note, sold, weight FROM app.book
-- replica: SELECT id, data::VARCHAR, tags::VARCHAR, extra::VARCHAR, note, sold, weight FROM app.book
