-- DDL that a table map cannot show: swapped names, relabelled ENUMs, and a client that speaks latin1.
-- resyncs: bär
CREATE TABLE `bär` (id INT PRIMARY KEY, a INT, b INT, e ENUM('x', 'y'));
INSERT INTO `bär` VALUES (1, 10, 20, 'x');
-- sync
INSERT INTO `bär` VALUES (2, 11, 21, 'y');
ALTER TABLE `bär` CHANGE a b INT, CHANGE b a INT;
INSERT INTO `bär` VALUES (3, 12, 22, 'y');
-- sync
SET @ddl = CONVERT('ALTER TABLE bär MODIFY e ENUM(''y'', ''x'')' USING latin1);
SET NAMES latin1; PREPARE relabel FROM @ddl; EXECUTE relabel; SET NAMES utf8mb4;
INSERT INTO `bär` VALUES (4, 13, 23, 'x');
-- source: SELECT id, a, b, e FROM app.`bär`
-- replica: SELECT id, a, b, e FROM app."bär"
