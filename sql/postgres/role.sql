-- Run as a superuser in the database to capture, and set the password afterwards: \password rowtide
CREATE ROLE rowtide LOGIN REPLICATION;
GRANT USAGE ON SCHEMA public TO rowtide;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO rowtide;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO rowtide;

-- Only a table's owner may publish it. List the captured tables and the signal table, each with a primary key:
--   ALTER PUBLICATION dbz_publication ADD TABLE customers, orders;
CREATE PUBLICATION dbz_publication;
