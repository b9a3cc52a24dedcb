@ check stored
@ sync --only=merge
@ check merged
@ source mysql
-- A row that was marked as deleted comes back.
INSERT INTO soft VALUES (1, 100, 'back'); DELETE FROM soft WHERE id = 3; UPDATE soft_truncated SET price = 21;
DELETE FROM appended WHERE id = 3; UPDATE appended_keyless SET n = 2; DELETE FROM staged WHERE id = 1;
@ sync
-- A backfill keeps the rows that are marked as deleted, and marks one whose delete was not logged.
SET sql_log_bin = 0; DELETE FROM soft WHERE id = 5; SET sql_log_bin = 1;
@ millrace backfill app.soft app.appended
@ sync
@ check continued
@ millrace verify
