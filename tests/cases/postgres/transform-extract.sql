-- @about ExtractField on keys and envelopes, and an unwrap that routes by a column and keeps tombstones.
-- @set extended.headers.enabled=false
-- @set predicates=orders
-- @set predicates.orders.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
-- @set predicates.orders.pattern=.*\.orders
-- @set transforms=key,after
-- @set transforms.key.type=org.apache.kafka.connect.transforms.ExtractField$Key
-- @set transforms.key.field=id
-- @set transforms.key.predicate=orders
-- @set transforms.after.type=org.apache.kafka.connect.transforms.ExtractField$Value
-- @set transforms.after.field=after
-- @set transforms.after.predicate=orders
CREATE TABLE orders (id int PRIMARY KEY, region text, total numeric, due date);
ALTER TABLE orders REPLICA IDENTITY FULL;
INSERT INTO orders VALUES (1, 'north', 1.50, '2024-01-01');
-- @start
UPDATE orders SET total = 2;
DELETE FROM orders;
-- @stop
-- @set transforms.after.field=after.total.scale
-- @set transforms.after.field.syntax.version=V2
-- @start
INSERT INTO orders VALUES (2, 'north', 1.125, NULL), (3, NULL, 100, NULL);
-- @stop
-- @set time.precision.mode=connect
-- @set transforms=unwrap,rename
-- @set transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
-- @set transforms.unwrap.predicate=orders
-- @set transforms.unwrap.route.by.field=region
-- @set transforms.unwrap.delete.tombstone.handling.mode=rewrite-with-tombstone
-- @set transforms.unwrap.add.fields=total_order,before.region:was,nothing
-- @set transforms.unwrap.add.headers=op,table,after.due,after.total,txId:source.txId
-- @set transforms.unwrap.add.headers.prefix=
-- @set transforms.rename.type=org.apache.kafka.connect.transforms.RegexRouter
-- @set transforms.rename.regex=(north|south)
-- @set transforms.rename.replacement=orders.$1
-- @start
INSERT INTO orders VALUES (4, 'south', 3, '2024-02-29'), (5, 'north', NULL, '1970-01-01'), (6, ' ', NULL, '1970-01-02');
UPDATE orders SET region = 'south' WHERE id IN (2, 3);
DELETE FROM orders WHERE id = 4;
