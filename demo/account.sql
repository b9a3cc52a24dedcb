-- All that Millrace needs. The password is for this sample only.
CREATE USER 'millrace'@'%' IDENTIFIED BY 'sample-password';
GRANT SELECT, SHOW VIEW, TRIGGER, LOCK TABLES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'millrace'@'%';
