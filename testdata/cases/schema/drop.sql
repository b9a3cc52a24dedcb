-- A table that is dropped, alone or with its database, leaves the replica. Its history stays.
CREATE DATABASE annex;
CREATE TABLE annex.hut (id INT PRIMARY KEY); CREATE TABLE shed (id INT PRIMARY KEY); CREATE TABLE barn (id INT PRIMARY KEY);
-- sync
INSERT INTO annex.hut VALUES (1); INSERT INTO shed VALUES (1); INSERT INTO barn VALUES (1);
DROP DATABASE annex; DROP TABLE IF EXISTS nothing, shed; ALTER TABLE barn RENAME TO stable;
-- same: SELECT table_name FROM information_schema.tables WHERE table_schema IN ('app', 'annex')
-- same: SELECT id FROM app.stable
