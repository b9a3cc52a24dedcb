-- Events inside a compressed transaction have no position of their own.
-- needs: MySQL, not 5.7
CREATE TABLE scroll (id INT PRIMARY KEY, body TEXT);
-- sync
SET binlog_transaction_compression = ON;
BEGIN; INSERT INTO scroll VALUES (1, REPEAT('a', 9000)), (2, REPEAT('b', 9000)); UPDATE scroll SET body = 'z' WHERE id = 1; COMMIT;
-- sync
INSERT INTO scroll VALUES (3, REPEAT('c', 9000));
-- same: SELECT id, HEX(body) FROM app.scroll
