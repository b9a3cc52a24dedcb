-- SELECT * omits invisible columns and generated keys; the binlog has them.
-- needs: MySQL, not 5.7
SET sql_generate_invisible_primary_key = ON;
CREATE TABLE chirp (msg CHAR(2), pitch INT INVISIBLE, twice INT AS (pitch * 2) VIRTUAL, thrice INT AS (pitch * 3) STORED);
INSERT INTO chirp (msg, pitch) VALUES ('hi', 3), ('hi', 4);
-- sync
DELETE FROM chirp WHERE my_row_id = 1;
INSERT INTO chirp (msg, pitch) VALUES ('yo', 5);
-- same: SELECT my_row_id, msg, pitch, twice, thrice FROM app.chirp
