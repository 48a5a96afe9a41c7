-- @about Options that meet: name adjustment with every kind of record, masks on many types, TOAST with re-selection.
-- @set topic.prefix=my-shop.eu
-- @set schema.name.adjustment.mode=avro
-- @set field.name.adjustment.mode=avro
-- @set provide.transaction.metadata=true
-- @set skipped.operations=none
-- @set money.fraction.digits=3
-- @set time.precision.mode=adaptive_time_microseconds
-- @set unavailable.value.placeholder=hex:3f21
-- @set publication.autocreate.mode=filtered
-- @set table.include.list=public.(masked|docs|order-lines|parent.*)
-- @set replica.identity.autoset.values=public.parent_child:FULL
-- @set message.key.columns=public.order-lines:line no,.*id
-- @set skip.messages.without.change=true
-- @set column.mask.with.2.chars=public.masked.m_(mood|ch)
-- @set column.mask.hash.v2.SHA-256.with.salt.s=public.masked.h_(mood|need|ch|empty)
-- @set column.truncate.to.2.chars=public.masked.t_(json|uuid|ci|mood|ip|short|ts)
-- @set post.processors=again
-- @set post.processors.again.type=io.debezium.processors.reselect.ReselectColumnsPostProcessor
-- @set post.processors.again.reselect.columns.include.list=public.docs:body,public.docs:doc
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE masked (id varchar(8) PRIMARY KEY, m_int int, m_json jsonb, m_uuid uuid, m_mood mood, m_def text NOT NULL DEFAULT 'abc', m_list text[], m_ch char(4),
  h_json json, h_mood mood, h_def text DEFAULT 'abc', h_need text NOT NULL, h_ch char(4), h_empty text,
  t_json jsonb, t_uuid uuid, t_ci citext, t_mood mood, t_ip inet, t_def text DEFAULT 'abc', t_list text[], t_int int, t_short varchar(2), t_ts timestamptz, cash money, t3 time(3));
CREATE TABLE docs (id int PRIMARY KEY, n int, body text, doc jsonb, other text, raw bytea, x xml, list varchar[]);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL, ALTER other SET STORAGE EXTERNAL, ALTER raw SET STORAGE EXTERNAL, ALTER x SET STORAGE EXTERNAL, ALTER list SET STORAGE EXTERNAL;
CREATE TABLE "order-lines" ("order id" int, "line no" int, "2nd" text, "größe" int);
ALTER TABLE "order-lines" REPLICA IDENTITY FULL;
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE parent_child (extra int) INHERITS (parent);
CREATE PROCEDURE fill(i text) LANGUAGE sql AS $$
INSERT INTO masked VALUES (i, 1, '{"a":1}', 'a0b1c2d3-e4f5-4a6b-8c7d-9e0f1a2b3c4d', 'calm', 'x', '{abc}', 'a',
  '{"a":1}', 'calm', NULL, 'x', 'a', '',
  '{"a":1}', 'a0b1c2d3-e4f5-4a6b-8c7d-9e0f1a2b3c4d', 'Abc', 'calm', '10.0.0.1', NULL, '{abc,d,e}', 12345, 'ab', '2024-01-01Z', 1.25, '01:02:03.456');
$$;
CALL fill('a');
INSERT INTO "order-lines" VALUES (1, 1, 'x', 2);
-- @start
CALL fill('b');
DELETE FROM masked WHERE id = 'a';
INSERT INTO docs VALUES (1, 0, repeat('b', 2100), to_jsonb(repeat('d', 2100)), repeat('o', 2100), repeat('r', 2100)::bytea, repeat('x', 2100)::xml, ARRAY[repeat('l', 2100)]);
UPDATE docs SET n = 1;
-- @sync
UPDATE "order-lines" SET "2nd" = 'x';
UPDATE "order-lines" SET "line no" = 2;
INSERT INTO parent_child VALUES (1, 2);
SELECT pg_logical_emit_message(false, 'note', 'hello');
TRUNCATE parent, "order-lines";
