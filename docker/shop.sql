-- A small shop, for PostgreSQL and MySQL alike. The compose file and scripts/demo both load it.
CREATE TABLE customers (
  id    int PRIMARY KEY,
  name  varchar(40) NOT NULL,
  email varchar(80)
);
CREATE TABLE orders (
  id          int PRIMARY KEY,
  customer_id int NOT NULL,
  item        varchar(40) NOT NULL,
  quantity    int NOT NULL,
  status      varchar(10) NOT NULL
);
INSERT INTO customers VALUES (1, 'Ada', 'ada@example.com'), (2, 'Bo', 'bo@example.com'), (3, 'Cy', NULL);
INSERT INTO orders VALUES (101, 1, 'anchor', 1, 'new'), (102, 2, 'rope', 3, 'new');
