-- MariaDB has two more uses of FOR in a statement that writes.
-- needs: MariaDB
-- resyncs: item, lease
CREATE TABLE item (id INT PRIMARY KEY, n INT); INSERT INTO item VALUES (1, 1);
CREATE TABLE lease (id INT PRIMARY KEY, a DATE, b DATE, PERIOD FOR p (a, b)); INSERT INTO lease VALUES (1, '2020-01-01', '2020-02-01');
-- sync
SET binlog_format = 'STATEMENT';
SET STATEMENT max_statement_time = 10 FOR UPDATE item SET n = 2;
DELETE FROM lease FOR PORTION OF p FROM '2019-01-01' TO '2021-01-01';
-- same: SELECT id, n FROM app.item
-- same: SELECT id FROM app.lease
