-- Files in Datastream's form, made up for this test: Avro from MySQL, and JSON from PostgreSQL.
@ deliver first
@ sync --staging-retention=1s
@ wait
@ sync --staging-retention=1s
-- These bring a column with two types, and a file that is cut short and so becomes a dead letter.
@ deliver second
@ sync-with-letters
@ deliver third
