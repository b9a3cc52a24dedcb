-- An update leaves the columns alone that it does not change. Text that surely differs from a key does not stand in the way of its cascade.
CREATE TABLE city (name VARCHAR(9), n INT, PRIMARY KEY (name, n));
CREATE TABLE stop (id INT PRIMARY KEY, city VARCHAR(9), n INT, twice INT AS (id * 2), FOREIGN KEY (city, n) REFERENCES city (name, n) ON UPDATE CASCADE ON DELETE SET NULL);
INSERT INTO city VALUES ('BERN', 1), ('Zürich', 1), ('Zug', 1), ('Chur', 1); INSERT INTO stop (id, city, n) VALUES (1, 'bern', 1), (2, 'Zürich', 1), (3, 'zug', 1), (4, 'Chur', 1);
-- sync
UPDATE city SET n = 2 WHERE name = 'BERN'; DELETE FROM city WHERE name IN ('Zug', 'Chur');
-- same: SELECT id, city, n, twice FROM app.stop
