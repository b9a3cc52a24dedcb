-- TIME is a signed duration; DATETIME is a wall clock; both keep their fractions.
-- MySQL's TIME_TO_SEC drops the fraction, so the source's side measures it another way.
CREATE TABLE lap (id INT PRIMARY KEY, gap TIME(3), fine TIME(6), day DATE, wall DATETIME(6));
-- sync
INSERT INTO lap VALUES (1, '-00:00:00.250', '-00:00:01.000001', '1000-01-01', '1000-01-01 00:00:00.000001'),
  (2, '-101:02:03', '838:59:59', '9999-12-31', '9999-12-31 23:59:59.999999'),
  (3, '00:00:00.010', '24:00:00', '1969-12-31', '1969-12-31 23:59:59.5');
-- source: SELECT id, TIMESTAMPDIFF(MICROSECOND, '2000-01-01', TIMESTAMP('2000-01-01', gap)), TIMESTAMPDIFF(MICROSECOND, '2000-01-01', TIMESTAMP('2000-01-01', fine)), day, DATE_FORMAT(wall, '%Y-%m-%d %H:%i:%s.%f') FROM app.lap
-- replica: SELECT id, round(epoch(gap)*1e6), round(epoch(fine)*1e6), day::VARCHAR, strftime(wall, '%Y-%m-%d %H:%M:%S.%f') FROM app.lap
