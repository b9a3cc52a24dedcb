-- A functional index has a hidden column, and cannot serve as the key.
-- needs: MySQL, not 5.7
CREATE TABLE ramp (n INT NOT NULL, m INT, UNIQUE ((n + 1)));
-- sync
INSERT INTO ramp VALUES (1, 1), (2, 2); UPDATE ramp SET m = 5 WHERE n = 2;
-- same: SELECT n, m FROM app.ramp
