-- @about Skipped deletes beside a key change, the Schema naming strategy, source types, masks and timestamp defaults.
-- @set topic.naming.strategy=io.debezium.schema.SchemaTopicNamingStrategy
-- @set provide.transaction.metadata=true
-- @set topic.transaction=commits
-- @set include.schema.comments=true
-- @set skipped.operations=d
-- @set skip.messages.without.change=true
-- @set column.exclude.list=.*\.seen
-- @set column.mask.with.2.chars=inventory.items.(size|note)
-- @set column.mask.hash.v2.SHA-1.with.salt.s=inventory.items.(code|body)
-- @set column.truncate.to.2.chars=inventory.items.raw
-- @set column.propagate.source.type=inventory.items.(id|price|made|fixed)
CREATE TABLE items (id int unsigned PRIMARY KEY, seen int, price decimal(6,2) COMMENT 'With tax', size enum('s','m'), note varchar(9), code char(6), body text, raw varbinary(9),
  made timestamp(3) NULL DEFAULT CURRENT_TIMESTAMP(3), fixed timestamp(3) NULL DEFAULT '2020-01-02 03:04:05.5', old date);
INSERT INTO items VALUES (1, 0, 1.5, 's', 'secret', 'abc', 'text', 'abcdef', NULL, NULL, '0069-12-31');
-- @start
INSERT INTO items VALUES (2, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '0070-01-01');
UPDATE items SET seen = 1;
UPDATE items SET note = 'other' WHERE id = 1;
UPDATE items SET id = 3 WHERE id = 2;
DELETE FROM items WHERE id = 1;
INSERT INTO items (id, made) VALUES (4, NULL);
