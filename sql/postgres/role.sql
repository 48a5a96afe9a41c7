-- Run as a superuser in the database to capture, and set the password afterwards: \password rowtide
CREATE ROLE rowtide LOGIN REPLICATION;
GRANT USAGE ON SCHEMA public TO rowtide;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO rowtide;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO rowtide;

-- Only a superuser may publish all tables. To publish some, write FOR TABLE and name the signal table too.
CREATE PUBLICATION dbz_publication FOR ALL TABLES;
