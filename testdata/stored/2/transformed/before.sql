-- A transform that adds and removes a field, drops a row, sends one to another table and refuses some. Those are dead letters.
@ source mysql
CREATE TABLE people (id INT PRIMARY KEY, email VARCHAR(40), balance DECIMAL(20,2)); CREATE TABLE soft LIKE people; CREATE TABLE plain LIKE people;
CREATE TABLE notes (email VARCHAR(40));
INSERT INTO people VALUES (1, 'a@one.example.com', 123456789012345678.25), (2, 'b@two.example.com', NULL), (3, 'dropped@example.com', 3), (4, 'c@staff.example.com', 4), (5, 'd@five.example.com', 5);
INSERT INTO soft VALUES (1, 'a@one.example.com', 1), (2, 'b@two.example.com', 2); INSERT INTO plain VALUES (1, 'a@one.example.com', 1); INSERT INTO notes VALUES ('a@one.example.com');
@ sync
DELETE FROM people WHERE id = 2; DELETE FROM soft WHERE id = 1; INSERT INTO notes VALUES ('b@two.example.com');
INSERT INTO people VALUES (6, 'refused@example.com', 6), (7, 'refused@example.com', 7);
@ sync-with-letters
UPDATE people SET email = 'e@six.example.com' WHERE id = 6; UPDATE people SET balance = 40 WHERE id = 4; UPDATE plain SET balance = 2;
@ sync --only=capture
