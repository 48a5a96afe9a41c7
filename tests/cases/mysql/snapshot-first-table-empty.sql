-- @about A snapshot whose first table is empty.
-- @set key.converter.schemas.enable=false
-- @set value.converter.schemas.enable=false
-- @set extended.headers.enabled=false
-- @set snapshot.mode=initial
CREATE TABLE a_empty (id int PRIMARY KEY);
CREATE TABLE b_two (id int PRIMARY KEY);
CREATE TABLE c_two (id int PRIMARY KEY);
INSERT INTO b_two VALUES (1), (2);
INSERT INTO c_two VALUES (1), (2);
-- @start
