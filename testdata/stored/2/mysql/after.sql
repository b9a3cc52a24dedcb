@ check stored
-- Capture starts while there are still unmerged cuts.
@ source mysql
DELETE FROM parent WHERE id = 3; DELETE FROM keyless WHERE n = 1 LIMIT 1; ALTER TABLE child ADD n INT DEFAULT 4;
@ sync
@ check continued
@ millrace verify
