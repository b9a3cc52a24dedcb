-- The commit is the first thing that a restarted stream reads, and it cascades.
-- needs: not 5.7
CREATE TABLE owl (id INT PRIMARY KEY);
CREATE TABLE egg (id INT PRIMARY KEY, owl INT, FOREIGN KEY (owl) REFERENCES owl (id) ON DELETE CASCADE);
INSERT INTO owl VALUES (1), (2); INSERT INTO egg VALUES (1, 1), (2, 2);
-- sync
XA START 'x'; DELETE FROM owl WHERE id = 1; XA END 'x'; XA PREPARE 'x';
-- sync
XA COMMIT 'x';
-- same: SELECT id, owl FROM app.egg
