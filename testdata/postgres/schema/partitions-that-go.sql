-- A partition that is dropped, detached, truncated or attached costs no backfill of the others.
CREATE TABLE day (at timestamptz, id int, PRIMARY KEY (at, id)) PARTITION BY RANGE (at);
CREATE TABLE day_0 PARTITION OF day FOR VALUES FROM (MINVALUE) TO ('2024-01-01'); CREATE TABLE day_1 PARTITION OF day FOR VALUES FROM ('2024-01-01') TO ('2024-01-02');
CREATE TABLE day_2 PARTITION OF day FOR VALUES FROM ('2024-01-02') TO ('2024-01-03'); CREATE TABLE day_3 PARTITION OF day FOR VALUES FROM ('2024-01-03') TO (MAXVALUE);
INSERT INTO day VALUES ('-infinity', 1), ('2023-01-01', 2), ('2024-01-01', 3), ('2024-01-02', 4), ('2024-01-03', 5), ('infinity', 6);
CREATE TABLE land (code text, id int, PRIMARY KEY (code, id)) PARTITION BY LIST (code);
CREATE TABLE land_a PARTITION OF land FOR VALUES IN ('it''s', 'NULL'); CREATE TABLE land_b PARTITION OF land FOR VALUES IN ('b'); CREATE TABLE land_rest PARTITION OF land DEFAULT;
INSERT INTO land VALUES ('it''s', 1), ('NULL', 2), ('b', 3), ('B', 4);
CREATE TABLE step (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE step_a PARTITION OF step FOR VALUES FROM (-10) TO (0); CREATE TABLE step_b PARTITION OF step FOR VALUES FROM (0) TO (10); INSERT INTO step VALUES (-10), (0);
CREATE SCHEMA spare; CREATE TABLE spare.step_c (id int PRIMARY KEY); INSERT INTO spare.step_c VALUES (10);
-- flags: --include=app.day,app.land,app.step
-- sync
DROP TABLE day_0; TRUNCATE day_2; INSERT INTO day VALUES ('2024-01-02', 7); ALTER TABLE land DETACH PARTITION land_b; INSERT INTO land VALUES ('b', 5);
CREATE TABLE step_d PARTITION OF step FOR VALUES FROM (20) TO (30); INSERT INTO step VALUES (20); DROP TABLE step_d;
-- sync
ALTER TABLE step ATTACH PARTITION spare.step_c FOR VALUES FROM (10) TO (20); DROP TABLE step_b; CREATE TABLE step_b PARTITION OF step FOR VALUES FROM (0) TO (10); INSERT INTO step VALUES (1);
-- same: SELECT id FROM app.day
-- same: SELECT code, id FROM app.land
-- same: SELECT id FROM app.step
