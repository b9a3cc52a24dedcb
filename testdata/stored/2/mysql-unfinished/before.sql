-- Expired staging and files, private columns, a logical key, a lost file, and backfills that are asked for.
@ source mysql
CREATE TABLE parent (id INT PRIMARY KEY, name VARCHAR(9));
CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(20), ssn CHAR(4));
CREATE TABLE visits (day DATE NOT NULL, number INT NOT NULL, note TEXT);
CREATE TABLE keyless (n INT);
CREATE TABLE lost (id INT PRIMARY KEY, n INT); CREATE TABLE asked LIKE lost; CREATE TABLE dropped LIKE lost; CREATE TABLE retyped LIKE lost;
INSERT INTO parent VALUES (1, 'one'), (2, 'two'), (3, 'three'); INSERT INTO child VALUES (1, 1), (2, 2), (3, 3);
INSERT INTO users VALUES (1, 'a@example.com', '1111'); INSERT INTO visits VALUES ('2024-02-29', 1, 'first'); INSERT INTO keyless VALUES (1), (1), (2);
INSERT INTO lost VALUES (1, 0); INSERT INTO asked VALUES (1, 0); INSERT INTO dropped VALUES (1, 0); INSERT INTO retyped VALUES (1, 0);
@ sync --staging-retention=1s --file-retention=1s
@ wait
@ sync --staging-retention=1s --file-retention=1s
UPDATE parent SET id = 10 WHERE id = 1; UPDATE visits SET note = 'second'; INSERT INTO users VALUES (2, 'b@example.com', '2222');
DROP TABLE dropped; UPDATE retyped SET n = 1; ALTER TABLE retyped MODIFY n DECIMAL(5,2); ALTER TABLE users RENAME COLUMN email TO address;
@ sync
INSERT INTO lost VALUES (2, 0), (3, 0);
@ sync --only=capture
@ lose-file lost
UPDATE lost SET n = 1 WHERE id = 2;
@ sync --only=capture
@ sync-with-letters --only=merge
@ millrace backfill app.asked
