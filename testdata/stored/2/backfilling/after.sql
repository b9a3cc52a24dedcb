@ check stored
@ sync --only=merge
@ check merged
@ source mysql
@ sync
DELETE FROM plain WHERE id = 3; DELETE FROM soft WHERE id = 3; DELETE FROM appended WHERE id = 3; DELETE FROM shaped WHERE id = 3;
@ sync
@ check continued
@ millrace verify
