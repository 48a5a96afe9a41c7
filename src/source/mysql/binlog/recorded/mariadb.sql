-- mariadb.binlog is what MariaDB 10.11 logged for this.
SET GLOBAL log_bin_compress = ON, log_bin_compress_min_len = 10;
CREATE DATABASE shop CHARSET utf8mb4;
USE shop;
CREATE TABLE t (id int PRIMARY KEY, token uuid, address inet6, note text COMPRESSED);
INSERT INTO t VALUES (1, '123e4567-e89b-12d3-a456-426614174000', '::1', REPEAT('x', 200));
SET GLOBAL log_bin_compress = OFF;
UPDATE t SET note = REPEAT('y', 200);
