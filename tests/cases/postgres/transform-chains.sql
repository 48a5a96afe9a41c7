-- @about Chains of transforms over changes, truncates and transaction records, then an outbox beside an incremental snapshot.
-- @set provide.transaction.metadata=true
-- @set signal.data.collection=public.zz_sync_signals
-- @set skipped.operations=none
-- @set message.key.columns=public.notes:owner,n;public.shard_(.*):id
-- @set transforms=route,unwrap,rename,stamp,key
-- @set transforms.route.type=io.debezium.transforms.ByLogicalTableRouter
-- @set transforms.route.topic.regex=(.*)shard_(.*)
-- @set transforms.route.topic.replacement=$1all-shards
-- @set transforms.route.key.field.name=shard
-- @set transforms.route.key.field.regex=(.*)shard_(.*)
-- @set transforms.route.key.field.replacement=$2
-- @set transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
-- @set transforms.unwrap.delete.tombstone.handling.mode=rewrite-with-tombstone
-- @set transforms.unwrap.add.fields=op,table,source.schema,snapshot,total_order,after.state:now,before.state:was
-- @set transforms.unwrap.add.headers=op,db,after.price,after.day,after.tags,after.state
-- @set transforms.rename.type=org.apache.kafka.connect.transforms.ReplaceField$Value
-- @set transforms.rename.renames=state:phase
-- @set transforms.rename.exclude=secret
-- @set transforms.stamp.type=org.apache.kafka.connect.transforms.InsertField$Value
-- @set transforms.stamp.topic.field=origin!
-- @set transforms.stamp.timestamp.field=at
-- @set transforms.stamp.partition.field=part
-- @set transforms.key.type=org.apache.kafka.connect.transforms.ExtractField$Key
-- @set transforms.key.field=id
-- @set transforms.key.predicate=plain
-- @set predicates=plain
-- @set predicates.plain.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
-- @set predicates.plain.pattern=.*\.(items|bare)
CREATE TABLE zz_sync_signals (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048));
CREATE TABLE items (id serial PRIMARY KEY, state text DEFAULT 'new', price numeric(6,2), day date, tags text[], secret text);
CREATE TABLE shard_1 (LIKE items);
ALTER TABLE shard_1 REPLICA IDENTITY FULL;
CREATE TABLE notes (n int NOT NULL, owner text, state text);
ALTER TABLE notes REPLICA IDENTITY FULL;
CREATE TABLE bare (id int, state text);
ALTER TABLE bare REPLICA IDENTITY FULL;
INSERT INTO items VALUES (1, NULL, 1.5, '2024-01-01', '{a,"b c"}', 's');
INSERT INTO shard_1 SELECT * FROM items;
-- @start
BEGIN;
INSERT INTO notes VALUES (1, NULL, 'a');
INSERT INTO bare VALUES (1, 'a');
UPDATE items SET id = 2;
UPDATE shard_1 SET id = 2, state = 'old';
UPDATE notes SET owner = 'me';
COMMIT;
DELETE FROM items;
DELETE FROM shard_1;
DELETE FROM bare;
TRUNCATE shard_1, notes;
-- @stop
-- @set provide.transaction.metadata=false
-- @set value.converter.schemas.enable=false
-- @set key.converter.schemas.enable=false
-- @set transforms=outbox,prefix
-- @set transforms.outbox.type=io.debezium.transforms.outbox.EventRouter
-- @set transforms.outbox.table.expand.json.payload=true
-- @set transforms.outbox.table.field.event.key=aggregate_id
-- @set transforms.outbox.route.by.field=kind
-- @set transforms.outbox.route.topic.replacement=${routedByValue}.events
-- @set transforms.outbox.table.fields.additional.placement=type:header:eventType,made:header,trace:header,seq:header
-- @set transforms.outbox.predicate=plain
-- @set transforms.prefix.type=org.apache.kafka.connect.transforms.RegexRouter
-- @set transforms.prefix.regex=^([^.]+)\.([^.]+)$
-- @set transforms.prefix.replacement=prod.$1.$2
-- @set predicates.plain.pattern=.*outbox
CREATE TYPE kind AS ENUM ('Order', 'user');
CREATE TABLE outbox (id bigserial PRIMARY KEY, kind kind NOT NULL, aggregate_id bigint, type varchar(40), made timestamptz, trace jsonb, seq numeric, payload json);
-- @start
INSERT INTO outbox VALUES (1, 'Order', 7, 'Placed', '2024-01-01Z', '{"a": "b"}', 1.5, '{"total": 10.50, "e": 1e3, "lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2, "gift": true}], "none": null, "empty": [], "o": {}, "grid": [[1], [2, 3]], "s": "é\n"}');
INSERT INTO outbox VALUES (2, 'user', NULL, NULL, NULL, NULL, NULL, ' {"lead": 1}');
INSERT INTO outbox VALUES (4, 'user', 1, '', NULL, NULL, NULL, '"text"');
INSERT INTO outbox VALUES (5, 'user', 1, '', NULL, NULL, NULL, NULL);
INSERT INTO outbox VALUES (6, 'user', 1, '', NULL, NULL, NULL, '{"n": [1, 2.5], "m": [1, 3000000000]}');
INSERT INTO outbox VALUES (7, 'user', 1, '', NULL, NULL, NULL, '{"a": 1, "a": 2, "z": [null, "x"], "y": [null]}');
INSERT INTO outbox VALUES (8, 'user', 1, '', NULL, NULL, NULL, '{"l": [{"a": null, "b": []}, {"a": {"c": 1}, "b": [1]}], "f": 0.1, "g": -0.0, "h": 100000000.0}');
INSERT INTO outbox VALUES (9, 'user', 1, '', NULL, NULL, NULL, '{}');
INSERT INTO items VALUES (5, 'x');
DELETE FROM outbox;
INSERT INTO zz_sync_signals VALUES ('s', 'execute-snapshot', '{"data-collections": ["public.items"]}');
-- @await 1 "snapshot":"incremental"
