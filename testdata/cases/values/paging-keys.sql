-- Only the server knows how a key sorts. Run this with tiny backfill chunks too.
-- needs: not 5.7
CREATE TABLE cup (size ENUM('small','medium','large'), w VARCHAR(40) COLLATE utf8mb4_general_ci, PRIMARY KEY (size, w DESC));
/*!80000 SET cte_max_recursion_depth = 100000 */ /*M! SET max_recursive_iterations = 100000 */;
INSERT INTO cup WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 60000)
  SELECT 1 + n % 3, IF(n % 2, UPPER(LEFT(SHA2(n, 256), 32)), LEFT(SHA2(n, 256), 32)) FROM s;
-- same: SELECT size, COUNT(*), COUNT(DISTINCT w) FROM app.cup GROUP BY size
