-- @about Rare types and their arrays under the text modes, and the zeros that a delete shows for them.
-- @set include.unknown.datatypes=true
-- @set decimal.handling.mode=string
-- @set binary.handling.mode=hex
-- @set time.precision.mode=isostring
-- @set interval.handling.mode=string
-- @set extended.headers.enabled=false
-- @set snapshot.mode=always
CREATE EXTENSION citext;
CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE EXTENSION isn;
CREATE EXTENSION cube;
CREATE TYPE pair AS (a int, b text);
CREATE TYPE floatrange AS RANGE (subtype = float8);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN ints AS int[];
CREATE DOMAIN doc AS jsonb;
CREATE DOMAIN ident AS uuid;
CREATE DOMAIN deep AS positive;
CREATE DOMAIN cost AS numeric(7,2);
CREATE DOMAIN ci AS citext;
CREATE DOMAIN stamp AS timestamp(2);
CREATE TABLE scalars (id int PRIMARY KEY, p pair, fr floatrange, mr int4multirange, lsn_ pg_lsn, q tsquery, jp jsonpath, rc regclass, x xid8, t tid, c cube, i13 isbn13, i isbn, lq lquery,
  ln line, ls lseg, pa path, po polygon, di ints, dj doc, du ident, dd deep, dc cost, dci ci, ds stamp, cash money, bp bpchar, tr tstzrange, nr numrange);
CREATE TABLE arrays (id int PRIMARY KEY, p pair[], ci citext[], h hstore[], l ltree[], raw bytea[], o oid[], ch "char"[], bp char(3)[], n numeric[], d date[], ts timestamp[], tz timestamptz[], tz0 timestamptz(0)[],
  tv tsvector[], r int4range[], ip inet[], f real[], j json[]);
CREATE TABLE required (id int PRIMARY KEY, n numeric NOT NULL, n2 numeric(6,2) NOT NULL, nd numeric NOT NULL DEFAULT 0, nd2 numeric(6,2) NOT NULL DEFAULT 1, cash money NOT NULL, raw bytea NOT NULL, d date NOT NULL, t time NOT NULL, ts timestamp NOT NULL, tz timetz NOT NULL,
  i interval NOT NULL, b bit(9) NOT NULL, b1 bit NOT NULL, h hstore NOT NULL, l ltree NOT NULL, pt point NOT NULL, p pair NOT NULL, r daterange NOT NULL, tv tsvector NOT NULL, ci citext NOT NULL, x xml NOT NULL,
  dd date NOT NULL DEFAULT '2020-01-02', td time NOT NULL DEFAULT '10:00', tsd timestamp NOT NULL DEFAULT now(), idf interval NOT NULL DEFAULT '1 day');
CREATE TABLE keyed (a numeric(6,2), b bytea, c date, d timestamptz, e uuid, f bool, g float8, h numeric, i timestamp, j int[], PRIMARY KEY (a, b, c, d, e, f, g, h, i, j));
CREATE PROCEDURE fill(i int) LANGUAGE sql AS $$
INSERT INTO scalars VALUES (i, '(1,"a b")', '[1.5,2)', '{[1,3),[5,7)}', '0/16B', 'a & b', '$.a', 'pg_class', '7', '(0,1)', '(1,2)', '978-0-393-04002-9', '0-393-04002-X', 'a.*',
  '{1,2,3}', '[(0,0),(1,1)]', '((0,0),(1,1),(2,0))', '((0,0),(1,1),(2,0))', '{1,2}', '{"a":1}', 'a0b1c2d3-e4f5-4a6b-8c7d-9e0f1a2b3c4d', 4, 1.5, 'Ab', '2024-01-01 01:02:03.45', 1234.5, 'a ', '[2024-01-01 00:00+02,)', 'empty');
INSERT INTO arrays VALUES (i, '{"(1,a)"}', '{Ab}', '{"a=>1"}', '{a.b}', '{"\\x01ff"}', '{1}', '{a}', '{a}', '{1.50,NULL}', '{2024-01-01}', '{2024-01-01 01:02:03.456789}', '{2024-01-01 01:02:03.45+02}', '{2024-01-01 01:02:03+02}',
  '{"a b"}', '{"[1,2)"}', '{10.0.0.1/8}', '{1.1,NaN}', '{"{\"a\": 1}"}');
INSERT INTO required VALUES (i, 1.10, 2, 3, 4, -5, '\x01', '2024-01-01', '01:00', '2024-01-01', '01:00+01', '1 day', B'100000001', B'1', 'a=>1', 'a', '(1,2)', '(1,a)', 'empty', 'a', 'a', '<a/>', DEFAULT, DEFAULT, '2024-01-01', DEFAULT);
INSERT INTO keyed VALUES (i, '\x01', '2024-01-01', '2024-01-01Z', 'a0b1c2d3-e4f5-4a6b-8c7d-9e0f1a2b3c4d', true, 1e10, 1.50, '2024-01-01 01:02:03.5', '{1,2}');
$$;
CALL fill(1);
-- @start
CALL fill(2);
DELETE FROM required WHERE id = 2;
UPDATE keyed SET a = 9 WHERE a = 2;
-- @stop
-- @set include.unknown.datatypes=false
-- @set decimal.handling.mode=precise
-- @set binary.handling.mode=bytes
-- @set time.precision.mode=connect
-- @set interval.handling.mode=numeric
-- @set hstore.handling.mode=map
-- @start
CALL fill(3);
DELETE FROM required WHERE id = 3;
UPDATE keyed SET a = 8 WHERE a = 3;
