-- @about The outbox router with its own column names, versions, tombstones, and documents that do not expand.
-- @set extended.headers.enabled=false
-- @set predicates=events
-- @set predicates.events.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
-- @set predicates.events.pattern=.*\.events
-- @set transforms=outbox
-- @set transforms.outbox.type=io.debezium.transforms.outbox.EventRouter
-- @set transforms.outbox.predicate=events
-- @set transforms.outbox.table.field.event.id=n
-- @set transforms.outbox.table.field.event.key=owner
-- @set transforms.outbox.table.field.event.payload=body
-- @set transforms.outbox.route.by.field=kind
-- @set transforms.outbox.route.tombstone.on.empty.payload=true
-- @set transforms.outbox.table.expand.json.payload=true
CREATE TABLE events (n serial PRIMARY KEY, kind text NOT NULL, owner bigint, body text, made timestamp DEFAULT '2024-01-02 03:04:05.678901', revision int DEFAULT 3, price numeric(12,9) DEFAULT 0.00000005);
-- @start
INSERT INTO events (kind, owner, body) VALUES
  ('order', 1, '{"a": 1, "gone": null, "none": [], "deep": {"x": [[1, 2], [3]], "y": {}}, "f": 1e10}'),
  ('order', 2, '{"a": 9000000000, "list": [1, null, 2], "rows": [{"k": "v"}, {"k": null}]}'),
  ('order', 3, '{"mixed": [1, "a"]}'), ('order', 4, '{"widths": [1, 2.5]}'), ('order', 5, '{"nulls": [null]}'),
  ('order', NULL, 'plain'), ('order', 6, '{broken'), ('stock', 7, '  '), ('stock', 8, NULL), ('stock', 9, '{"a": 2}');
-- @stop
-- @set transforms=outbox,stamp
-- @set predicates=events,routed
-- @set predicates.routed.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
-- @set predicates.routed.pattern=outbox.*
-- @set transforms.stamp.type=org.apache.kafka.connect.transforms.InsertField$Value
-- @set transforms.stamp.timestamp.field=sent
-- @set transforms.stamp.partition.field=part
-- @set transforms.stamp.predicate=routed
-- @set transforms.outbox.table.field.event.timestamp=made
-- @set transforms.outbox.table.json.payload.null.behavior=optional_bytes
-- @start
INSERT INTO events (kind, owner, body) VALUES ('order', 10, '{"gone": null, "nulls": [null], "a": 1}');
-- @stop
-- @set transforms.outbox.table.expand.json.payload=false
-- @set transforms.outbox.table.field.event.schema.version=revision
-- @set transforms.outbox.table.fields.additional.placement=kind:envelope,revision:partition,price:header,lost:header
-- @set transforms.outbox.table.field.additional.missing=ignore
-- @start
INSERT INTO events (kind, owner, body, revision) VALUES ('order', 11, 'one', 1), ('stock', 12, 'two', 1), ('stock', 13, 'three', 2);
