-- A writer can turn on partial JSON updates for itself; one update holds several diffs.
-- needs: MySQL, not 5.7
CREATE TABLE board (id INT PRIMARY KEY, rev INT, doc JSON);
INSERT INTO board VALUES (1, 1, JSON_OBJECT('x', 1, 'y', 2, 'pad', REPEAT('k', 900)));
-- sync
SET binlog_row_value_options = 'PARTIAL_JSON';
UPDATE board SET rev = 2, doc = JSON_SET(doc, '$.x', 5, '$.y', 6);
-- source: SELECT id, rev, CAST(doc AS CHAR) FROM app.board
-- replica: SELECT id, rev, doc::VARCHAR FROM app.board
