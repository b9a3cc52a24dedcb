-- A collation that serves several character sets, as MariaDB's default does from 11.5 on, costs no backfill.
-- needs: MariaDB
CREATE TABLE word (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9) CHARACTER SET utf8mb3 COLLATE uca1400_as_cs) COLLATE utf8mb4_uca1400_ai_ci;
INSERT INTO word VALUES (1, 'é', 'ж');
-- sync
ALTER TABLE word ADD c TEXT, ADD d CHAR(3) COLLATE uca1400_ai_cs, ADD INDEX (a);
INSERT INTO word VALUES (2, '😀', 'é', 'ü', 'ß');
-- same: SELECT id, a, b, c, d FROM app.word
