-- @about Tables as WordPress, Laravel, Rails, Django and Magento make them, seen by a snapshot and as streamed DDL.
-- @set include.schema.changes=true
-- @set include.schema.comments=true
-- @set column.propagate.source.type=.*
-- @set extended.headers.enabled=false
SET sql_mode = '';
CREATE TABLE wp_posts (ID bigint(20) unsigned NOT NULL auto_increment, post_author bigint(20) unsigned NOT NULL default '0', post_date datetime NOT NULL default '0000-00-00 00:00:00', post_content longtext NOT NULL,
  post_status varchar(20) NOT NULL default 'publish', menu_order int(11) NOT NULL default '0', PRIMARY KEY  (ID), KEY type_status_date (post_status(10),post_date,ID)) DEFAULT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
create table `users` (`id` char(36) not null, `email` varchar(255) collate utf8mb4_bin not null comment 'Login', `active` tinyint(1) not null default '1', `verified_at` timestamp null, `score` double(8, 2) not null default '0', `rate` float(53) null,
  `role` enum('admin', 'user') not null default 'user', `options` json null, `born` year null, `created_at` timestamp not null default CURRENT_TIMESTAMP on update CURRENT_TIMESTAMP, primary key (`id`)) default character set utf8mb4 collate 'utf8mb4_unicode_ci' comment 'People';
CREATE TABLE `shop_order` (`id` integer AUTO_INCREMENT NOT NULL PRIMARY KEY, `paid` bool NOT NULL, `total` numeric(10, 2) NOT NULL, `made` datetime(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6), `n` integer UNSIGNED NOT NULL CHECK (`n` >= 0), `weight` double precision NULL, `at` time(6) NULL DEFAULT '10:00:00.5');
CREATE TABLE sales (entity_id int unsigned NOT NULL, store smallint(5) unsigned zerofill DEFAULT NULL, price decimal(20,4) unsigned DEFAULT '0.0000', flags set('a','b') DEFAULT '', b1 bit(1) NOT NULL DEFAULT b'0', b9 bit(9) DEFAULT b'1', uuid binary(16) DEFAULT (uuid_to_bin(uuid())),
  vb varbinary(8) DEFAULT '', t text(100), mt mediumtext CHARACTER SET latin1, bl blob(100), tb tinyblob, c char, nc nchar(2), nv nvarchar(4), s serial, f float DEFAULT 0.1, f2 float(7,2) DEFAULT 0.1, fu float unsigned, de dec(5), i8 int8, mi mediumint signed DEFAULT -1,
  d date DEFAULT '2020-01-02', y year DEFAULT 2020, g point, gc geomcollection, vbin varchar(5) binary, yes boolean DEFAULT TRUE, ts3 timestamp(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3), dn datetime DEFAULT NOW(), gen int AS (entity_id + 1), lv long varchar, e int DEFAULT 1.0, UNIQUE KEY (entity_id)) ENGINE=InnoDB DEFAULT CHARSET=utf8;
INSERT INTO wp_posts (post_content) VALUES ('héllo');
INSERT INTO users (id, email, options, created_at, rate) VALUES ('u', 'a@b', '{"b": 1.0, "a": [true, null]}', '2024-01-01', 1.1);
INSERT INTO shop_order VALUES (1, true, 1.5, '2024-01-01', 4000000000, 1e-5, NULL);
INSERT INTO sales (entity_id, store, uuid, ts3, dn, b9, f, f2, vbin, nc, c, lv, t) VALUES (1, 7, NULL, '2024-01-01', NULL, NULL, NULL, NULL, 'é', 'é', 'é', 'é', 'é');
-- @start
DELETE FROM sales;
DROP TABLE wp_posts, users, shop_order, sales;
CREATE TABLE wp_posts (ID bigint(20) unsigned NOT NULL auto_increment, post_author bigint(20) unsigned NOT NULL default '0', post_date datetime NOT NULL default '0000-00-00 00:00:00', post_content longtext NOT NULL,
  post_status varchar(20) NOT NULL default 'publish', menu_order int(11) NOT NULL default '0', PRIMARY KEY  (ID), KEY type_status_date (post_status(10),post_date,ID)) DEFAULT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
create table `users` (`id` char(36) not null, `email` varchar(255) collate utf8mb4_bin not null comment 'Login', `active` tinyint(1) not null default '1', `verified_at` timestamp null, `score` double(8, 2) not null default '0', `rate` float(53) null,
  `role` enum('admin', 'user') not null default 'user', `options` json null, `born` year null, `created_at` timestamp not null default CURRENT_TIMESTAMP on update CURRENT_TIMESTAMP, primary key (`id`)) default character set utf8mb4 collate 'utf8mb4_unicode_ci' comment 'People';
CREATE TABLE `shop_order` (`id` integer AUTO_INCREMENT NOT NULL PRIMARY KEY, `paid` bool NOT NULL, `total` numeric(10, 2) NOT NULL, `made` datetime(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6), `n` integer UNSIGNED NOT NULL CHECK (`n` >= 0), `weight` double precision NULL, `at` time(6) NULL DEFAULT '10:00:00.5');
CREATE TABLE sales (entity_id int unsigned NOT NULL, store smallint(5) unsigned zerofill DEFAULT NULL, price decimal(20,4) unsigned DEFAULT '0.0000', flags set('a','b') DEFAULT '', b1 bit(1) NOT NULL DEFAULT b'0', b9 bit(9) DEFAULT b'1', uuid binary(16) DEFAULT (uuid_to_bin(uuid())),
  vb varbinary(8) DEFAULT '', t text(100), mt mediumtext CHARACTER SET latin1, bl blob(100), tb tinyblob, c char, nc nchar(2), nv nvarchar(4), s serial, f float DEFAULT 0.1, f2 float(7,2) DEFAULT 0.1, fu float unsigned, de dec(5), i8 int8, mi mediumint signed DEFAULT -1,
  d date DEFAULT '2020-01-02', y year DEFAULT 2020, g point, gc geomcollection, vbin varchar(5) binary, yes boolean DEFAULT TRUE, ts3 timestamp(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3), dn datetime DEFAULT NOW(), gen int AS (entity_id + 1), lv long varchar, e int DEFAULT 1.0, UNIQUE KEY (entity_id)) ENGINE=InnoDB DEFAULT CHARSET=utf8;
INSERT INTO wp_posts (post_content) VALUES ('héllo');
INSERT INTO users (id, email, options, created_at, rate) VALUES ('u', 'a@b', '{"b": 1.0, "a": [true, null]}', '2024-01-01', 1.1);
INSERT INTO shop_order VALUES (1, true, 1.5, '2024-01-01', 4000000000, 1e-5, NULL);
INSERT INTO sales (entity_id, store, uuid, ts3, dn, b9, f, f2, vbin, nc, c, lv, t) VALUES (1, 7, NULL, '2024-01-01', NULL, NULL, NULL, NULL, 'é', 'é', 'é', 'é', 'é');
