-- @about Schema changes for national types, names with quotes, a dump's DROP statements, and unique indexes.
-- @set extended.headers.enabled=false
-- @set include.schema.changes=true
-- @set column.propagate.source.type=.*letters.*
CREATE TABLE `ea"rly` (id int PRIMARY KEY);
-- @start
CREATE TABLE letters (id int PRIMARY KEY, a NCHAR, b CHAR, c NATIONAL CHAR, d NCHAR BINARY);
INSERT INTO letters (id) VALUES (1);
RENAME TABLE `ea"rly` TO `la"te`;
CREATE VIEW v AS SELECT id FROM letters;
DROP VIEW v;
/*!50001 DROP VIEW IF EXISTS `v`*/;
/*!50001 CREATE VIEW `v` AS SELECT 1 AS id*/;
/* by a tool */ DROP VIEW v;
/*!50003 DROP PROCEDURE IF EXISTS `p` */;
/*!50032 DROP TRIGGER IF EXISTS p */;
CREATE TABLE loose (a int, b int NOT NULL);
CREATE UNIQUE INDEX by_a ON loose (a);
INSERT INTO loose VALUES (NULL, 1);
CREATE UNIQUE INDEX by_b ON loose (b);
CREATE UNIQUE INDEX by_both ON loose (a, b);
