-- @about Decimals as JSON numbers, unshown comments, other hashes, hexadecimal placeholders, intervals and large floats.
-- @set key.converter.decimal.format=NUMERIC
-- @set value.converter.decimal.format=NUMERIC
-- @set include.schema.comments=true
-- @set unavailable.value.placeholder=hex:2a2b
-- @set column.mask.hash.MD5.with.salt.a.b=public.prices.first
-- @set column.mask.hash.v2.SHA-512/256.with.salt.x=public.prices.second
-- @set column.mask.with.3.chars=public.prices.sea
-- @set column.truncate.to.8.chars=public.prices.(short|token)
-- @set column.propagate.source.type=public.prices.(tiny|span|single)
CREATE TYPE mood AS ENUM ('calm', 'a,b');
CREATE TABLE prices (id numeric(6,2) PRIMARY KEY DEFAULT 1.5, tiny numeric(12,10), first text, second varchar(20) NOT NULL, sea mood, count int, doc jsonb, short varchar(5), token uuid, span interval, single real, big text);
ALTER TABLE prices ALTER big SET STORAGE EXTERNAL;
COMMENT ON COLUMN prices.tiny IS 'A very small price';
INSERT INTO prices VALUES (1.5, 0.00000012, 'é🌊', 'x', 'calm', 1, '{}', 'abcde', '11111111-1111-4111-8111-111111111111', '0.000249 s', 123456789, repeat('b', 2100)),
  (2, 0, NULL, '', NULL, NULL, NULL, NULL, NULL, '3 mons 1.000001 s', 1e15, NULL), (-3, -1, '', '', NULL, NULL, NULL, NULL, NULL, '-8.2 s', 33554436, NULL);
-- @start
UPDATE prices SET count = 2;
UPDATE prices SET id = 4 WHERE id = 2;
