-- Run as an administrator. Then: ALTER USER rowtide IDENTIFIED BY 'a password' ACCOUNT UNLOCK;
CREATE USER rowtide ACCOUNT LOCK;
GRANT SELECT, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO rowtide;

-- Either one lets an initial snapshot read one point in time, even on a server whose commits never pause.
GRANT RELOAD, LOCK TABLES ON *.* TO rowtide;

-- Only for a database that is written with binlog_format=STATEMENT, as pt-table-checksum's is. It shows that no trigger
-- or view leads from there to a captured table. TRIGGER also lets the account create and drop triggers there.
-- GRANT SHOW VIEW, TRIGGER ON percona.* TO rowtide;
