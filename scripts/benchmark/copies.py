"""The `database` sink beside one autocommitted statement a row, on a target that syncs each commit to disk.

The sink's time is that of a whole run, connecting included. The statements go through the target's own client, and have
the same mix of inserts, updates and deletes; no source is read for them.
"""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator

from rig.database import Database
from rig.shell import Failure, say

from . import backlog, meter
from .connectors import Rowtide
from .meter import Figures, Plan, Result

DIRECTIONS = [f"{source}-to-{target}" for source in backlog.SERVERS for target in backlog.SERVERS]
DURABLE = {
    "postgres": ["fsync=on", "synchronous_commit=on", "full_page_writes=on"],
    "mysql": ["innodb-flush-log-at-trx-commit=1", "innodb-doublewrite=1", "innodb-flush-method=O_DIRECT", "sync-binlog=1"],
}
ACCOUNTS = {"postgres": "postgres", "mysql": "root"}
BASELINE = "a-statement-a-row"
# The statements would take minutes over the whole backlog.
SHARE = 50
VALUES = """7, 'placed', 12.5, 3.125, true, 'customer40008@example.com',
    'Ring the "harbour" office first, parcel 0123456789abcdef0123456789abcdef', '2031-05-17', '2031-05-02 08:15:42.654321'"""


def statements(table: str, turns: int) -> Iterator[str]:
    for first in range(0, turns * 12, 12):
        yield from (f"INSERT INTO {table} VALUES ({first + at}, {VALUES});" for at in range(12))
        yield from (f"UPDATE {table} SET status = 'shipped', total = 13.5 WHERE id = {first + at};" for at in range(6))
        yield from (f"DELETE FROM {table} WHERE id = {first + at};" for at in (10, 11))


def one_by_one(engine: str, target: Database, table: str, changes: int) -> Figures:
    target.sql(backlog.orders_table(engine, table))
    script = list(statements(table, changes // 20))
    began = time.monotonic()
    target.sql("\n".join(script))
    return {"rows_per_s": len(script) / (time.monotonic() - began), "cpu_us_per_row": 0, "peak_mb": 0}


def copy(rowtide: Rowtide, target: Database, table: str) -> Figures:
    source, began = rowtide.source, time.monotonic()
    with open(rowtide.folder / "log", "wb") as log:
        process = subprocess.Popen([*rowtide.command, "--until", "caught-up"], cwd=rowtide.folder, stderr=log)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    seconds, changes = time.monotonic() - began, source.backlog.changes
    digest = "SELECT concat(count(*), ' ', sum(id), ' ', sum(total)) FROM "
    if process.returncode or target.sql(f"{digest}{table};") != source.database.sql(f"{digest}orders;"):
        raise Failure(f"the copy does not equal its table:\n{(rowtide.folder / 'log').read_text()[-2000:]}")
    return {"rows_per_s": changes / seconds, "cpu_us_per_row": (usage.ru_utime + usage.ru_stime) * 1e6 / changes,
            "peak_mb": usage.ru_maxrss * 1024 / 1e6}


def results(directions: list[str], plan: Plan) -> Iterator[Result]:
    for direction in directions:
        origin, engine = direction.split("-to-")
        data = backlog.mixed(origin, plan.rows)
        say(f"{direction}: writing {data.changes:,} rows")
        with backlog.source(origin, data) as source, backlog.server(engine, DURABLE[engine]) as target:
            url = f"{engine}://{ACCOUNTS[engine]}@127.0.0.1:{target.port}/inventory"
            options = {"sink.type": "database", "sink.url": url, "snapshot.mode": "no_data", **plan.options}
            readers = [Rowtide(plan.program, source, {**options, "sink.table.format": f"${{table}}_{run}"})
                       for run in range(plan.runs)]
            for reader in readers:
                reader.take_position()
            source.write()
            measured: dict[str, list[Figures]] = {BASELINE: [], "database": []}
            for run, reader in enumerate(readers):
                measured[BASELINE].append(one_by_one(engine, target, f"single_{run}", data.changes // SHARE))
                measured["database"].append(copy(reader, target, f"orders_{run}"))
        yield meter.result(direction, measured, BASELINE, None)
        yield meter.result(direction, measured, "database", BASELINE)
