-- A statement's target is found under a schema whose name begins with a digit, and after a megabyte of text.
-- resyncs: 2024_shop.item, near, far
CREATE DATABASE 2024_shop; CREATE TABLE 2024_shop.item (id INT PRIMARY KEY, n INT); INSERT INTO 2024_shop.item VALUES (1, 1);
CREATE TABLE near (id INT PRIMARY KEY, text MEDIUMTEXT); CREATE TABLE far (id INT PRIMARY KEY, n INT); INSERT INTO near VALUES (1, ''); INSERT INTO far VALUES (1, 1);
-- sync
SET binlog_format = 'STATEMENT';
SET @long = CONCAT('UPDATE near JOIN far USING (id) SET near.text = ', QUOTE(REPEAT('x', 1100000)), ', far.n = 2'); PREPARE long_update FROM @long; EXECUTE long_update;
USE mysql; UPDATE 2024_shop.item SET n = 2;
-- same: SELECT id, n FROM app.far
-- source: SELECT id, n FROM 2024_shop.item
-- replica: SELECT id, n FROM "2024_shop".item
