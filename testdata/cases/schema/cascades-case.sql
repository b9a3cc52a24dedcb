-- A key that changes only in letter case cascades too, also to a row without a key that has the new spelling already.
CREATE TABLE hue (name VARCHAR(9) PRIMARY KEY); CREATE TABLE dab (hue VARCHAR(9), FOREIGN KEY (hue) REFERENCES hue (name) ON UPDATE CASCADE);
INSERT INTO hue VALUES ('red'); INSERT INTO dab VALUES ('red'), ('RED'), ('Red');
-- sync
UPDATE hue SET name = 'RED';
-- same: SELECT hue FROM app.dab
