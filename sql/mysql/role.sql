-- Run as an administrator. Then: ALTER USER rowtide IDENTIFIED BY 'a password' ACCOUNT UNLOCK;
CREATE USER rowtide ACCOUNT LOCK;
GRANT SELECT, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO rowtide;

-- Either one lets an initial snapshot read one point in time. Without both it goes through watermark windows.
GRANT RELOAD, LOCK TABLES ON *.* TO rowtide;
