-- Statements that change no captured table cost no backfill.
CREATE TABLE calm (id INT PRIMARY KEY, n INT);
CREATE TABLE child (id INT PRIMARY KEY, calm INT, FOREIGN KEY (calm) REFERENCES calm (id) ON UPDATE CASCADE);
INSERT INTO calm VALUES (1, 1); INSERT INTO child VALUES (1, 1);
-- sync
CREATE TABLE IF NOT EXISTS calm (id INT PRIMARY KEY);
CREATE VIEW calm_view AS SELECT id FROM calm;
CREATE TRIGGER bump BEFORE INSERT ON calm FOR EACH ROW SET NEW.n = 9;
CREATE PROCEDURE wipe() TRUNCATE TABLE calm;
CREATE USER visitor; GRANT SELECT ON app.calm TO visitor; DROP USER visitor;
ANALYZE TABLE calm; FLUSH TABLES;
INSERT INTO calm_view VALUES (2); UPDATE calm SET n = 3 WHERE id = 1;
-- same: SELECT id, n FROM app.calm
-- same: SELECT id, calm FROM app.child
