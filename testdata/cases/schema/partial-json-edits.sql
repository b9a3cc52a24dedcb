-- Each edit of a partial update is applied to the document before it, so a table needs no key for that.
-- needs: MySQL, not 5.7
CREATE TABLE memo (doc JSON, n INT, other JSON);
INSERT INTO memo VALUES (JSON_OBJECT('a', JSON_ARRAY(1, 2.50, JSON_OBJECT('b "c"', 'long enough')), 'é.', 1e20, 'zz', NULL, 'pad', REPEAT('k', 900)), 1, '[1]');
-- sync
SET binlog_row_value_options = 'PARTIAL_JSON';
UPDATE memo SET doc = JSON_SET(doc, '$.a[2]."b \\"c\\""', 'x\n', '$.a[9]', TRUE, '$.new', JSON_OBJECT('k', 1), '$.b', 0);
UPDATE memo SET doc = JSON_REMOVE(JSON_REPLACE(doc, '$."é."', 2, '$.a[last]', 'end'), '$.a[0]', '$.zz'), other = NULL;
UPDATE memo SET n = 2;
-- source: SELECT CAST(doc AS CHAR), n, other FROM app.memo
-- replica: SELECT doc::VARCHAR, n, other FROM app.memo
