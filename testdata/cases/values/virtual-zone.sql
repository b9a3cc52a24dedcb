-- A virtual column can differ between the backfill's session and a writer's, and the row is still the same.
CREATE TABLE dawn (n INT, ts TIMESTAMP NULL, d DATE AS (DATE(ts)) VIRTUAL);
SET time_zone = '+09:00'; INSERT INTO dawn (n, ts) VALUES (1, '2024-01-02 03:00:00'), (2, '2024-01-02 03:00:00');
-- sync
SET time_zone = '+09:00'; DELETE FROM dawn WHERE n = 1;
-- same: SELECT n FROM app.dawn
