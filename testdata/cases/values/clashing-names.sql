-- Names that the warehouse would confuse, with each other or with its own, get a suffix.
CREATE DATABASE app_log; CREATE DATABASE temp;
CREATE TABLE Peg (id INT PRIMARY KEY, _metadata_deleted INT, _METADATA_SEQUENCE INT, rowid INT);
-- sync
CREATE TABLE peg (id INT PRIMARY KEY); CREATE TABLE app_log.Peg_log (id INT PRIMARY KEY); CREATE TABLE temp.t (id INT PRIMARY KEY);
-- sync
INSERT INTO Peg VALUES (1, 2, 3, 4); INSERT INTO peg VALUES (5); INSERT INTO app_log.Peg_log VALUES (6); INSERT INTO temp.t VALUES (7);
-- source: SELECT * FROM app.Peg
-- replica: SELECT id, _metadata_deleted_2, _METADATA_SEQUENCE_2, rowid FROM app.Peg
-- source: SELECT id FROM app.peg
-- replica: SELECT id FROM app.peg_2
-- source: SELECT id FROM app_log.Peg_log
-- replica: SELECT id FROM app_log.Peg_log_3
-- source: SELECT id FROM temp.t
-- replica: SELECT id FROM temp_2.t
