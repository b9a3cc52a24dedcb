-- A statement in the log writes through views, functions, procedures, joins and foreign keys.
-- resyncs: seen, called, joined, aliased, parent, child
CREATE TABLE seen (id INT PRIMARY KEY); CREATE TABLE called LIKE seen; CREATE TABLE joined LIKE seen; CREATE TABLE aliased LIKE seen; CREATE TABLE parent LIKE seen; CREATE TABLE quiet LIKE seen;
CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
INSERT INTO joined VALUES (1); INSERT INTO aliased VALUES (1); INSERT INTO quiet VALUES (1); INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1);
CREATE VIEW inner_view AS SELECT * FROM seen; CREATE VIEW outer_view AS SELECT * FROM inner_view;
CREATE PROCEDURE note(n INT) INSERT INTO called SELECT n + length('it''s; ');
CREATE FUNCTION noted(n INT) RETURNS INT DETERMINISTIC BEGIN CALL note(n); RETURN n; END;
-- sync
SET binlog_format = 'STATEMENT';
INSERT INTO outer_view VALUES (1);
DO noted(1);
UPDATE quiet, joined SET joined.id = quiet.id + 1;
DELETE FROM quiet USING aliased AS quiet;
DELETE FROM parent;
-- same: SELECT id FROM app.seen
-- same: SELECT id FROM app.called
-- same: SELECT id FROM app.joined
-- same: SELECT id FROM app.aliased
-- same: SELECT id FROM app.child
