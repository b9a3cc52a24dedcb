@ check stored
@ sync-with-letters --only=merge
-- The replay adds row 7, and must not overwrite the later update of row 6.
@ millrace dlq replay --all
@ sync --only=merge
@ check merged
@ source mysql
UPDATE people SET id = 10 WHERE id = 1; INSERT INTO people VALUES (2, 'b@back.example.com', 2); DELETE FROM people WHERE id = 4;
DELETE FROM soft WHERE id = 2; DELETE FROM notes LIMIT 1; UPDATE plain SET balance = 3;
UPDATE people SET email = 'f@seven.example.com' WHERE id = 7;
@ sync
-- A backfill removes a row whose delete was not logged.
SET sql_log_bin = 0; DELETE FROM people WHERE id = 5; SET sql_log_bin = 1;
@ millrace backfill app.people
@ sync
@ check continued
@ millrace verify
