-- The server logs CREATE TABLE ... SELECT in UTF-8, whatever the client speaks. In latin1 this name is Ã©.
-- sync
-- resyncs: Ã©
SET NAMES latin1; CREATE TABLE `é` (id INT PRIMARY KEY) SELECT 1 AS id FROM DUAL WHERE FALSE; SET NAMES utf8mb4;
-- source: SELECT 0
-- replica: SELECT count(*) FROM app."Ã©"
