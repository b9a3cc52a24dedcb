-- needs: PostgreSQL 15
-- A table that is published with its schema leaves that for a while.
-- resyncs: guest
-- load
CREATE SCHEMA away; CREATE TABLE guest (id int PRIMARY KEY); CREATE TABLE host (id int PRIMARY KEY); INSERT INTO guest VALUES (1), (2);
RESET ROLE; CREATE PUBLICATION millrace FOR TABLES IN SCHEMA app;
-- sync
ALTER TABLE guest SET SCHEMA away; DELETE FROM away.guest WHERE id = 1; ALTER TABLE away.guest SET SCHEMA app; INSERT INTO host VALUES (1);
-- same: SELECT id FROM app.guest
-- same: SELECT id FROM app.host
