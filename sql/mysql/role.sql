-- Run as an administrator. Then: ALTER USER rowtide IDENTIFIED BY 'a password' ACCOUNT UNLOCK;
CREATE USER rowtide ACCOUNT LOCK;
GRANT SELECT, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO rowtide;

-- Either one lets an initial snapshot read one point in time. Without both it goes through watermark windows.
GRANT RELOAD, LOCK TABLES ON *.* TO rowtide;

-- Shows long statements, behind which the snapshot's lock would hold writers up. Not needed if performance_schema is on.
GRANT PROCESS ON *.* TO rowtide;
