-- A VECTOR arrives as its bytes.
-- needs: MySQL 9
CREATE TABLE point (id INT PRIMARY KEY, v VECTOR(3));
-- sync
INSERT INTO point VALUES (1, STRING_TO_VECTOR('[1.5, -2, 0]')), (2, NULL);
-- same: SELECT id, HEX(v) FROM app.point
