-- @about Keys of many types in their change headers, defaults under other modes, far years and placeholders of arrays.
-- @set extended.headers.enabled=false
-- @set time.precision.mode=connect
-- @set binary.handling.mode=base64
-- @set decimal.handling.mode=string
CREATE EXTENSION hstore;
CREATE TABLE keyed (n int, d date, t time, s timestamp, z timestamptz(2), f float8, b bool, raw bytea, price numeric(5,2), list int[], PRIMARY KEY (n, d, t, s, z, f, b, raw, price, list));
CREATE TABLE filled (id int PRIMARY KEY, price numeric(5,2) NOT NULL DEFAULT 1.5, free numeric NOT NULL DEFAULT 1.50, bare numeric NOT NULL, fixed numeric(5,2) NOT NULL, cash money NOT NULL,
  raw bytea NOT NULL, d date NOT NULL DEFAULT '2020-01-02', z timestamptz(3) DEFAULT now(), spot point NOT NULL, tags hstore NOT NULL, far timestamptz);
CREATE TABLE large (id int PRIMARY KEY, hits int, docs jsonb[], huge numeric, markup xml);
ALTER TABLE large ALTER docs SET STORAGE EXTERNAL, ALTER huge SET STORAGE EXTERNAL, ALTER markup SET STORAGE EXTERNAL;
-- @start
INSERT INTO keyed VALUES (1, '2024-02-29', '01:02:03.456', '2024-02-29 01:02:03', '2024-02-29 01:02:03+00', 1e10, true, '\xff', 1.5, '{1,2}');
UPDATE keyed SET n = 2;
INSERT INTO filled (id, bare, fixed, cash, raw, z, spot, tags, far) VALUES (1, 1, 1, 1, '', NULL, '(1,2)', hstore('k', E'\x1b"🌊'), '12345-01-01 00:00+00');
DELETE FROM filled;
INSERT INTO large (id, hits, docs, huge, markup) VALUES (1, 0, ARRAY[to_jsonb(repeat('d', 2100))], repeat('7', 4400)::numeric, repeat('x', 2100)::xml);
UPDATE large SET hits = 1;
