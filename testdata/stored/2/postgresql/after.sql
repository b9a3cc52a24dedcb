@ check stored
@ sync --only=merge
@ check merged
@ source postgresql
-- The log does not have the large value of this row.
UPDATE orders SET n = 1 WHERE id = 1;
UPDATE kinds SET r = '{1}', m = 'high' WHERE id = 1; DELETE FROM parts WHERE id = 11; UPDATE keyless SET n = 3;
INSERT INTO soft VALUES (1, 10); INSERT INTO appended VALUES (1, 3); DELETE FROM copied WHERE n = 1;
ALTER TABLE parts ADD note text DEFAULT 'old'; INSERT INTO parts VALUES (2, 0, 'new');
@ sync
@ check continued
@ millrace verify
