-- @about Queries, transaction records, custom keys and a chain of transforms, with keys of many types.
-- @server mysql-8.4 binlog-rows-query-log-events=ON
-- @set include.query=true
-- @set provide.transaction.metadata=true
-- @set skipped.operations=none
-- @set decimal.handling.mode=double
-- @set bigint.unsigned.handling.mode=precise
-- @set time.precision.mode=connect
-- @set field.name.adjustment.mode=avro
-- @set message.key.columns=inventory.log:who,AT
-- @set datatype.propagate.source.type=.+\.DATETIME,.+\.BIGINT UNSIGNED,.+\.enum
-- @set snapshot.select.statement.overrides=inventory.log
-- @set snapshot.select.statement.overrides.inventory.log=SELECT * FROM inventory.log WHERE who <> 'x' ORDER BY who DESC
CREATE TABLE keyed (a bigint unsigned DEFAULT 5, b binary(2), c date, d datetime(6), e enum('x','y'), f decimal(4,1) DEFAULT 1, g time, h bit(3), y year, `the value` float DEFAULT 2, PRIMARY KEY (a, b, c, d, e, f, g, h, y));
CREATE TABLE log (who varchar(9), at datetime, what text, doc json, kind enum('longer') DEFAULT 'longer', n int NOT NULL DEFAULT 4, m int NOT NULL);
CREATE TABLE plain (id int PRIMARY KEY, n int) ENGINE=MyISAM;
CREATE TABLE nullable (a int UNIQUE, b int);
CREATE TABLE ordered (a int, b int NOT NULL, c int NOT NULL, UNIQUE KEY (a), UNIQUE KEY (c), UNIQUE KEY (b));
CREATE TABLE prefixed (a varchar(20) NOT NULL, UNIQUE KEY (a(5)));
INSERT INTO keyed VALUES (18446744073709551615, 'a', '2024-01-01', '2024-01-01 01:02:03.456', 'y', 1.5, '01:02:03', 5, 2024, NULL);
INSERT INTO log VALUES ('a', '2024-01-01', 'something', '{"a": 1}', NULL, 1, 1), ('b', NULL, NULL, NULL, NULL, 1, 1), ('x', NULL, NULL, NULL, NULL, 1, 1);
INSERT INTO nullable VALUES (1, 1);
INSERT INTO ordered VALUES (1, 2, 3);
INSERT INTO prefixed VALUES ('abcdefg');
-- @start
BEGIN;
UPDATE keyed SET a = 1;
/* app */ UPDATE log SET what = 'ça va' WHERE who = 'a';
SAVEPOINT s;
REPLACE INTO ordered VALUES (1, 5, 6);
INSERT INTO nullable VALUES (1, 2) ON DUPLICATE KEY UPDATE b = 3;
COMMIT;
INSERT INTO plain VALUES (1, 1);
TRUNCATE plain;
CREATE TABLE ordered2 (a int, b int NOT NULL, c int NOT NULL, UNIQUE KEY (a), UNIQUE KEY (c), UNIQUE KEY (b));
CREATE TABLE added (a int NOT NULL, b int);
ALTER TABLE added ADD UNIQUE (a);
INSERT INTO ordered2 VALUES (1, 2, 3);
INSERT INTO added VALUES (1, 2);
-- @stop
-- @set include.schema.changes=true
-- @set transforms=unwrap,route,mask
-- @set transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
-- @set transforms.unwrap.delete.tombstone.handling.mode=rewrite
-- @set transforms.unwrap.add.fields=op,server_id,row,query
-- @set transforms.unwrap.add.headers=after.c,after.d,after.g,after.a,after.f,after.b
-- @set transforms.route.type=io.debezium.transforms.ByLogicalTableRouter
-- @set transforms.route.topic.regex=shop(.*)
-- @set transforms.route.topic.replacement=cdc$1
-- @set transforms.mask.type=org.apache.kafka.connect.transforms.MaskField$Value
-- @set transforms.mask.fields=c,d,f,what,kind,the_value
-- @start
UPDATE keyed SET a = 2;
DELETE FROM log WHERE who = 'b';
ALTER TABLE plain ADD m int;
INSERT INTO plain VALUES (1, 1, 1);
