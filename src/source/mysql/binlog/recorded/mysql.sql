-- mysql.binlog is what MySQL 8.4.2 logged for this.
SET NAMES utf8mb4, binlog_rows_query_log_events = ON;
CREATE DATABASE shop CHARSET utf8mb4;
USE shop;
CREATE TABLE t (id int PRIMARY KEY, price decimal(20, 5), seen datetime(3), span time(1), day date, at timestamp(6) NULL,
  size enum('s', 'm'), tags set('a', 'b'), name varchar(9), code binary(3), flags bit(9), doc json);
INSERT INTO t VALUES
  (1, -12.5, '2024-02-29 01:02:03.456', '-16:08:04.2', '2024-02-29', '2024-02-29', 'm', 'a,b', 'é', 'x', 257,
    JSON_OBJECT('list', JSON_ARRAY(1, 70000, 1e-7, 'text', NULL), 'price', 1.50, 'day', DATE '2024-02-29'));
BEGIN;
INSERT INTO t (id) VALUES (2), (3);
INSERT INTO t (id) VALUES (4);
SAVEPOINT s;
DELETE FROM t WHERE id = 2;
COMMIT;
SET binlog_row_value_options = PARTIAL_JSON;
UPDATE t SET doc = JSON_REMOVE(JSON_SET(doc, '$.list[0]', 2), '$.day') WHERE id = 1;
XA START 'x';
INSERT INTO t (id) VALUES (5);
XA END 'x';
XA PREPARE 'x';
XA COMMIT 'x';
SET binlog_transaction_compression = ON, gtid_next = 'AUTOMATIC:tag';
INSERT INTO t (id) VALUES (6), (7), (8);
