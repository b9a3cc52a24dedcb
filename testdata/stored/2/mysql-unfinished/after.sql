@ check stored
-- The replayed inserts must not overwrite the later update.
@ restore-files
@ millrace dlq replay --all
@ sync --only=merge
@ check merged
@ source mysql
@ sync
DELETE FROM parent WHERE id = 2; UPDATE parent SET id = 11 WHERE id = 10; DELETE FROM keyless WHERE n = 1 LIMIT 1;
UPDATE visits SET note = 'third'; INSERT INTO users VALUES (3, 'a@example.com', '3333'); UPDATE lost SET n = 2 WHERE id = 3;
UPDATE retyped SET n = 1.25; CREATE TABLE dropped (id INT PRIMARY KEY, word TEXT); INSERT INTO dropped VALUES (2, 'again');
@ sync
@ check continued
@ millrace verify
