-- Old rows get a new column's constant default, or the value that stands in for none, with no backfill.
-- needs: not 5.7
CREATE TABLE lamp (id INT PRIMARY KEY, lit DATE); CREATE TABLE wick (n INT, lit DATE);
SET sql_mode = '';
INSERT INTO lamp VALUES (1, '0000-00-00'), (2, NULL); INSERT INTO wick VALUES (1, '0000-00-00'), (1, '0000-00-00'), (2, NULL);
-- sync
SET sql_mode = '', time_zone = '+02:00';
ALTER TABLE lamp ADD a INT DEFAULT -12, ADD b BIGINT UNSIGNED NOT NULL DEFAULT '18446744073709551615' FIRST, ADD c DECIMAL(6,2) DEFAULT .5,
  ADD d FLOAT DEFAULT 1.1, ADD e DOUBLE NOT NULL DEFAULT -2.5e-7, ADD f BOOL DEFAULT TRUE, ADD g BIT(9) DEFAULT b'101', ADD h YEAR DEFAULT 1999;
ALTER TABLE lamp ADD (i VARCHAR(20) DEFAULT 'it''s \\ é\0ж ', j CHAR(5) DEFAULT 'x  ', k ENUM('a', 'b') NOT NULL, l SET('a', 'b', 'c') DEFAULT 'c,a',
  m BINARY(3) DEFAULT 0x41, n TEXT NOT NULL, o TIME(1) DEFAULT '12:00:01.5', p DATETIME(3) DEFAULT '2001-02-03 04:05:06.7',
  q TIMESTAMP NULL DEFAULT '2001-02-03 04:05:06', r DATE NOT NULL, s JSON, t INT NOT NULL, u MEDIUMTEXT DEFAULT ('long'));
INSERT INTO lamp (id, a, n, r, t) VALUES (3, NULL, '', '2020-01-01', 1);
ALTER TABLE wick ADD trimmed DATETIME NOT NULL FIRST;
DELETE FROM wick WHERE n = 1 LIMIT 1; UPDATE wick SET n = 3 WHERE n = 2;
-- source: SELECT id, a, b, c, CAST(d AS DOUBLE), e, f, g + 0, h, HEX(i), j, k, l, HEX(m), n, CAST(o AS CHAR), SUBSTR(p, 1, 21), UNIX_TIMESTAMP(q), CAST(r AS CHAR), s, t, u FROM app.lamp
-- replica: SELECT id, a, b, c, d::DOUBLE, e, f, g, h, hex(i), j, k, l, hex(m), n, o::VARCHAR, p::VARCHAR, epoch(q), coalesce(r::VARCHAR, _metadata_original->>'r'), s, t, u FROM app.lamp
-- source: SELECT n, CAST(trimmed AS CHAR), CAST(lit AS CHAR) FROM app.wick
-- replica: SELECT n, _metadata_original->>'trimmed', _metadata_original->>'lit' FROM app.wick
-- same: SELECT column_name, ordinal_position FROM information_schema.columns WHERE table_schema = 'app' AND table_name = 'lamp' AND column_name NOT LIKE '%metadata%'
