-- Labels whose bytes are not UTF-8 stay apart: the original has the bytes.
-- needs: MySQL 8
-- load
CREATE TABLE signal_ (id INT, one ENUM('a', 0xFE, 0xFF) CHARACTER SET binary, PRIMARY KEY (id, one));
INSERT INTO signal_ VALUES (1, 1), (1, 2), (1, 3);
-- sync
DELETE FROM signal_ WHERE one = 2; INSERT INTO signal_ VALUES (2, 2);
-- source: SELECT id, IF(one = 1, 'none', CONCAT('0x', LOWER(HEX(one)))) FROM app.signal_
-- replica: SELECT id, coalesce(_metadata_original ->> 'one', 'none') FROM app.signal_
