-- DDL that was kept out of the log shows in the next table map.
-- resyncs: veil, mask, ghost
CREATE TABLE veil (id INT PRIMARY KEY, n INT); CREATE TABLE mask (id INT PRIMARY KEY, n INT);
-- sync
SET sql_log_bin = 0; ALTER TABLE veil ADD m INT DEFAULT 4; ALTER TABLE mask MODIFY n BIGINT; CREATE TABLE ghost (id INT PRIMARY KEY); SET sql_log_bin = 1;
INSERT INTO veil VALUES (1, 2, 3); INSERT INTO mask VALUES (1, 4000000000); INSERT INTO ghost VALUES (1);
-- same: SELECT id, n, m FROM app.veil
-- same: SELECT id, n FROM app.mask
-- same: SELECT id FROM app.ghost
