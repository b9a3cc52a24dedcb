-- Savepoints, prepared transactions, cascades, triggers' work and odd names.
CREATE TABLE "A ""b"".c" ("it's" int PRIMARY KEY, "X y" text, x_y text, "_metadata_sequence" int);
CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE);
-- flags: --include=*.* --include=app.parent
CREATE TABLE heir (extra int, PRIMARY KEY (id)) INHERITS (parent); INSERT INTO heir VALUES (9, 9);
-- sync
INSERT INTO "A ""b"".c" VALUES (1, 'a', 'b', 5); INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 2); INSERT INTO heir VALUES (8, 8);
BEGIN; INSERT INTO parent VALUES (3); SAVEPOINT s; INSERT INTO parent VALUES (4); ROLLBACK TO s; DELETE FROM parent WHERE id = 1; COMMIT;
BEGIN; UPDATE parent SET id = 20 WHERE id = 2; PREPARE TRANSACTION 'kept';
BEGIN; INSERT INTO parent VALUES (5); PREPARE TRANSACTION 'lost';
-- sync
COMMIT PREPARED 'kept';
ROLLBACK PREPARED 'lost';
SET synchronous_commit = off; INSERT INTO parent VALUES (6);
-- same: SELECT "it's", "X y", x_y FROM app."A ""b"".c"
-- source: SELECT id FROM ONLY app.parent
-- replica: SELECT id FROM app.parent
-- same: SELECT id, parent FROM app.child
-- same: SELECT id, extra FROM app.heir
