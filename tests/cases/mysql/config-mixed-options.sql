-- @about Defaults under the text modes, by snapshot and by streamed DDL, with adjusted names and masks on many types.
-- @set topic.prefix=my-shop.eu
-- @set schema.name.adjustment.mode=avro_unicode
-- @set include.schema.changes=true
-- @set schema.history.internal.store.only.captured.databases.ddl=true
-- @set database.include.list=inventory
-- @set decimal.handling.mode=string
-- @set binary.handling.mode=base64
-- @set time.precision.mode=isostring
-- @set bigint.unsigned.handling.mode=precise
-- @set value.converter.decimal.format=numeric
-- @set column.mask.with.2.chars=inventory.*.m_set
-- @set column.mask.hash.SHA-256.with.salt.s=inventory.*.h_(enum|set|tiny)
-- @set column.truncate.to.2.chars=inventory.*.t_(blob|bin|dec|set|day)
SET sql_mode = '';
CREATE DATABASE other;
CREATE TABLE other.t (id int PRIMARY KEY);
CREATE TABLE early (id bigint unsigned NOT NULL DEFAULT 18446744073709551615 PRIMARY KEY, d decimal(6,2) DEFAULT 1.5, vb varbinary(4) DEFAULT 'ab', b binary(3) DEFAULT 'abc', day date DEFAULT '2020-01-02', zero date NOT NULL DEFAULT '0000-00-00', t time(2) DEFAULT '01:02:03.5',
  dt datetime(3) DEFAULT '2020-01-02 03:04:05.5', now6 datetime(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6), ts timestamp(3) NOT NULL DEFAULT '0000-00-00 00:00:00', tn timestamp NULL DEFAULT CURRENT_TIMESTAMP, zdt datetime NOT NULL, iu int unsigned DEFAULT 4000000000, bits bit(12) DEFAULT b'100000001', y year DEFAULT '99', c char(4) DEFAULT 'a',
  m_json json, m_set set('a','b'), m_bin varbinary(4), m_int int, m_def varchar(5) DEFAULT 'abc', h_json json, h_enum enum('abc'), h_set set('a','b'), h_def varchar(5) DEFAULT 'abc', h_tiny tinytext, t_blob blob, t_bin varbinary(6), t_dec decimal(6,2), t_set set('abc','b'), t_def varchar(5) DEFAULT 'abc', t_day date);
INSERT INTO early (d, vb, b, day, t, dt, now6, tn, iu, bits, y, c, m_json, m_set, m_bin, m_int, m_def, h_json, h_enum, h_set, h_def, h_tiny, t_blob, t_bin, t_dec, t_set, t_def, t_day)
  VALUES (NULL, NULL, NULL, NULL, NULL, NULL, '2024-01-01', NULL, NULL, NULL, NULL, NULL, '[1]', 'a', 'abcd', 1, NULL, '[1]', 'abc', 'a', NULL, 'x', 'abcd', 'abcd', 123.45, 'abc', NULL, '2024-01-01');
-- @start
USE other;
ALTER TABLE t ADD n int;
CREATE INDEX i ON t (n);
ALTER TABLE inventory.early COMMENT 'x';
USE inventory;
DELETE FROM early;
DROP TABLE early;
CREATE TABLE late (id bigint unsigned NOT NULL DEFAULT 18446744073709551615 PRIMARY KEY, d decimal(6,2) DEFAULT 1.5, vb varbinary(4) DEFAULT 'ab', b binary(3) DEFAULT 'abc', day date DEFAULT '2020-01-02', zero date NOT NULL DEFAULT '0000-00-00', t time(2) DEFAULT '01:02:03.5',
  dt datetime(3) DEFAULT '2020-01-02 03:04:05.5', now6 datetime(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6), ts timestamp(3) NOT NULL DEFAULT '0000-00-00 00:00:00', tn timestamp NULL DEFAULT CURRENT_TIMESTAMP, zdt datetime NOT NULL, iu int unsigned DEFAULT 4000000000, bits bit(12) DEFAULT b'100000001', y year DEFAULT '99', c char(4) DEFAULT 'a',
  m_json json, m_set set('a','b'), m_bin varbinary(4), m_int int, m_def varchar(5) DEFAULT 'abc', h_json json, h_enum enum('abc'), h_set set('a','b'), h_def varchar(5) DEFAULT 'abc', h_tiny tinytext, t_blob blob, t_bin varbinary(6), t_dec decimal(6,2), t_set set('abc','b'), t_def varchar(5) DEFAULT 'abc', t_day date);
INSERT INTO late (d, vb, b, day, t, dt, now6, tn, iu, bits, y, c, m_json, m_set, m_bin, m_int, m_def, h_json, h_enum, h_set, h_def, h_tiny, t_blob, t_bin, t_dec, t_set, t_def, t_day)
  VALUES (NULL, NULL, NULL, NULL, NULL, NULL, '2024-01-01', NULL, NULL, NULL, NULL, NULL, '[1]', 'a', 'abcd', 1, NULL, '[1]', 'abc', 'a', NULL, 'x', 'abcd', 'abcd', 123.45, 'abc', NULL, '2024-01-01');
