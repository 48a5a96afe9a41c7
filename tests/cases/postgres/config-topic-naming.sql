-- @about The topic naming strategies, and a key change whose delete is skipped.
-- @set extended.headers.enabled=false
-- @set value.converter.schemas.enable=false
-- @set topic.naming.strategy=io.debezium.schema.DefaultTopicNamingStrategy
CREATE TABLE "größe 🌊_1" (id int PRIMARY KEY);
CREATE TABLE logs_1 (line text);
-- @start
INSERT INTO "größe 🌊_1" VALUES (1);
-- @stop
-- @set topic.naming.strategy=io.debezium.schema.SchemaUnicodeTopicNamingStrategy
-- @start
INSERT INTO "größe 🌊_1" VALUES (2);
-- @stop
-- @set topic.naming.strategy=io.debezium.schema.SchemaRegexTopicNamingStrategy
-- @set topic.regex=(.*)_\d
-- @set topic.replacement=$1
-- @set topic.key.field.name=shard
-- @set topic.key.field.regex=.*logs_(\d)
-- @set topic.key.field.replacement=$1
-- @set skipped.operations=d
-- @set binary.handling.mode=hex
-- @start
INSERT INTO logs_1 VALUES ('a');
UPDATE "größe 🌊_1" SET id = 3 WHERE id = 1;
SELECT pg_logical_emit_message(true, 'note', 'hi');
TRUNCATE logs_1;
