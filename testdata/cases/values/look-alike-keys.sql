-- Keys that the warehouse would take for one stay apart: dates that become NULL, bytes that
-- have no character, and an ENUM's empty label beside its invalid value.
SET sql_mode = 'ALLOW_INVALID_DATES';
CREATE TABLE era (`a/b~` DATE PRIMARY KEY, n INT);
CREATE TABLE glyph (k VARCHAR(2) CHARACTER SET cp1250 COLLATE cp1250_bin PRIMARY KEY, n INT);
CREATE TABLE blank (k ENUM('', 'a') PRIMARY KEY, n INT);
INSERT INTO era VALUES ('0000-00-00', 1), ('2019-02-30', 2), ('2019-00-01', 3), ('2019-02-28', 4);
INSERT INTO glyph VALUES (_cp1250 X'81', 1), (_cp1250 X'83', 2), ('?', 3), (_cp1250 X'88', 4);
INSERT INTO blank VALUES (1, 1), ('nonsense', 2), (2, 3);
-- sync
UPDATE era SET n = 20 WHERE n = 2; DELETE FROM era WHERE n = 3;
UPDATE glyph SET n = 20 WHERE n = 2; DELETE FROM glyph WHERE n = 4;
UPDATE blank SET n = 20 WHERE n = 2;
-- source: SELECT CAST(`a/b~` AS CHAR), n FROM app.era
-- replica: SELECT coalesce("a/b~"::VARCHAR, _metadata_original->>'/a~1b~0'), n FROM app.era
-- same: SELECT k, n FROM app.glyph
-- same: SELECT k, n FROM app.blank
