"""The tables and writes that are measured, and a database server that has them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rig.database import Database
from rig.mysql import Mysql
from rig.postgres import Postgres
from rig.server import Request

SERVERS = {"postgres": "postgres-17", "mysql": "mysql-8.4"}
SETTINGS = {
    "postgres": ["shared_buffers=512MB", "max_wal_size=16GB", "max_replication_slots=256",
                 "max_locks_per_transaction=1024"],
    "mysql": ["innodb-buffer-pool-size=1G", "innodb-redo-log-capacity=512M"],
}
# `numbers` feeds the writes, and is not captured. `ticks` shows that a connector streams.
AUXILIARY = f"""
CREATE TABLE numbers (n int PRIMARY KEY);
INSERT INTO numbers VALUES {", ".join(f"({n})" for n in range(1000))};
CREATE TABLE ticks (id int PRIMARY KEY);
"""
ORDER = """id, id % 40009, 'placed', id % 90001 / 100.0, id % 991 / 8.0, id % 3 = 0,
    concat('customer', id % 40009, '@example.com'), concat('Ring the "harbour" office first, parcel ', md5(concat(id))),
    '2031-05-17', '2031-05-02 08:15:42.654321'"""


@dataclass(frozen=True)
class Backlog:
    """Connectors take their first position between `tables` and `writes`."""

    tables: str
    writes: str
    changes: int
    """The rows that the writes insert, update or delete."""
    rows: int
    """Those that are in the tables afterwards."""
    table_count: int = 1
    first_round: int = 0
    """The changes after which each of several tables has had one."""


def orders_table(engine: str, name: str = "orders") -> str:
    timestamp = "timestamp" if engine == "postgres" else "datetime(6)"
    return (f"CREATE TABLE {name} (id bigint PRIMARY KEY, customer int NOT NULL, status varchar(16) NOT NULL, "
            "total decimal(12, 2) NOT NULL, weight double precision, paid boolean NOT NULL, email varchar(80), "
            f"note varchar(200), due date, placed {timestamp} NOT NULL);")


def insert(count: int, table: str = "orders", values: str = ORDER, turn: object = "i") -> str:
    """Inserts the next `count` ids in each turn."""
    ids = f"SELECT {turn} * {count} + n AS id FROM numbers WHERE n < {count}"
    return f"INSERT INTO {table} SELECT {values} FROM ({ids}) ids;"


def loop(engine: str, turns: int, body: str, commit_each: bool = True) -> str:
    """Runs `body` on the server for each `i` below `turns`."""
    commit = "COMMIT;" if commit_each else ""
    if engine == "postgres":
        return f"DO $$ BEGIN FOR i IN 0..{turns - 1} LOOP {body} {commit} END LOOP; END $$;"
    procedure = f"BEGIN DECLARE i int DEFAULT 0; WHILE i < {turns} DO {body} {commit} SET i = i + 1; END WHILE; END"
    return (f"DELIMITER //\nCREATE PROCEDURE fill() {procedure}//\nDELIMITER ;\n"
            "SET autocommit = 0; CALL fill(); COMMIT;")


def inserts(engine: str, table: str, rows: int, each: int, values: str = ORDER, commit_each: bool = True) -> Backlog:
    turns = max(rows // each, 1)
    return Backlog(table, loop(engine, turns, insert(each, values=values), commit_each), turns * each, turns * each)


def mixed(engine: str, changes: int) -> Backlog:
    """Transactions of 12 inserts, 6 updates and 2 deletes."""
    turns = changes // 20
    body = (f"{insert(12)} UPDATE orders SET status = 'shipped', total = total + 1 WHERE id BETWEEN i * 12 AND i * 12 + 5;"
            " DELETE FROM orders WHERE id BETWEEN i * 12 + 10 AND i * 12 + 11;")
    return Backlog(orders_table(engine), loop(engine, turns, body), turns * 20, turns * 10)


def filled(engine: str, rows: int) -> Backlog:
    return inserts(engine, orders_table(engine), rows, 1000)


def one_row_transactions(engine: str, rows: int) -> Backlog:
    return inserts(engine, orders_table(engine), rows, 1)


def one_transaction(engine: str, rows: int) -> Backlog:
    return inserts(engine, orders_table(engine), rows, 1000, commit_each=False)


def wide(engine: str, rows: int, columns: int) -> Backlog:
    kinds = [("int", "id % {}"), ("varchar(20)", "concat('berth ', id % {})"), ("decimal(12, 2)", "id % {} / 4.0")]
    others = [(f"c{at} {kinds[at % 3][0]}", kinds[at % 3][1].format(9000 + at)) for at in range(1, columns)]
    table = f"CREATE TABLE orders (id bigint PRIMARY KEY, {', '.join(column for column, _ in others)});"
    return inserts(engine, table, rows, 20, ", ".join(["id", *(value for _, value in others)]))


def large_values(engine: str, rows: int, size: int) -> Backlog:
    table = f"CREATE TABLE orders (id bigint PRIMARY KEY, body {'text' if engine == 'postgres' else 'mediumtext'});"
    if engine == "postgres":
        # The value repeats itself, and would otherwise take next to no room in the log.
        table += "ALTER TABLE orders ALTER body SET STORAGE EXTERNAL;"
    return inserts(engine, table, rows, 5, f"id, repeat(md5(concat(id)), {size // 32})")


def many_tables(engine: str, rows: int, tables: int) -> Backlog:
    """Transactions of 20 inserts, each into the next table, for two rounds at least."""
    turns = max(rows // 20, 2 * tables)
    return Backlog("\n".join(orders_table(engine, f"orders{at}") for at in range(tables)),
                   "\n".join(insert(20, f"orders{turn % tables}", turn=turn) for turn in range(turns)),
                   turns * 20, turns * 20, tables, tables * 20)


class Source:
    """A running server with a backlog's tables."""

    def __init__(self, engine: str, database: Database, backlog: Backlog) -> None:
        self.engine, self.database, self.backlog = engine, database, backlog
        self.namespace = "public" if engine == "postgres" else "inventory"
        self.readers = self.ticks = 0
        database.sql(AUXILIARY + backlog.tables)

    def tick(self) -> None:
        self.ticks += 1
        self.database.sql(f"INSERT INTO ticks VALUES ({self.ticks});")

    def write(self) -> None:
        self.database.sql(self.backlog.writes)
        # Otherwise the first reader would pay for hint bits and dirty pages.
        self.database.sql("VACUUM ANALYZE; CHECKPOINT;" if self.engine == "postgres" else "FLUSH TABLES;")

    def config(self) -> dict[str, str]:
        """For one more connector, which shares no slot, server id or topic with another."""
        self.readers += 1
        name = f"{self.engine}_{self.database.port}_{self.readers}"
        shared = {
            "name": name, "topic.prefix": name, "database.hostname": "127.0.0.1",
            "database.port": str(self.database.port), "table.include.list": f"{self.namespace}.(orders.*|ticks)",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter", "key.converter.schemas.enable": "false",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
            "extended.headers.enabled": "false", "tombstones.on.delete": "false",
        }
        if self.engine == "postgres":
            return {**shared, "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                    "database.user": "postgres", "database.password": "unused", "database.dbname": "inventory",
                    "plugin.name": "pgoutput", "slot.name": name}
        return {**shared, "connector.class": "io.debezium.connector.mysql.MySqlConnector", "database.user": "cdc",
                "database.password": "secret", "database.server.id": str(5000 + self.readers),
                "include.schema.changes": "false"}


def server(engine: str, settings: list[str], name: str | None = None) -> Database:
    request = Request(name or SERVERS[engine], SETTINGS[engine] + settings)
    return Postgres(request) if engine == "postgres" else Mysql(request)


@contextmanager
def source(engine: str, backlog: Backlog, name: str | None = None) -> Iterator[Source]:
    with server(engine, [], name) as database:
        yield Source(engine, database, backlog)
