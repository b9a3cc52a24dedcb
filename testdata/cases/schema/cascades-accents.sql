-- Only the source knows that é refers to e. The merger finds that it cannot tell, and asks for a resync.
CREATE TABLE cafe (name VARCHAR(9) PRIMARY KEY);
CREATE TABLE cup (id INT PRIMARY KEY, cafe VARCHAR(9), FOREIGN KEY (cafe) REFERENCES cafe (name) ON DELETE CASCADE);
CREATE TABLE drop_ (id INT PRIMARY KEY, cup INT, FOREIGN KEY (cup) REFERENCES cup (id) ON DELETE CASCADE);
INSERT INTO cafe VALUES ('rene'), ('other'); INSERT INTO cup VALUES (1, 'René'), (2, 'other'); INSERT INTO drop_ VALUES (1, 1), (2, 2);
-- sync
DELETE FROM cafe WHERE name = 'rene';
-- same: SELECT id, cafe FROM app.cup
-- same: SELECT id, cup FROM app.drop_
