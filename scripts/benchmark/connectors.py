"""A connector of rowtide's and one of Debezium's, behind the same few calls."""

from __future__ import annotations

import json
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rig.connect import Connect
from rig.kafka import Kafka
from rig.shell import Failure, run

from .backlog import Source
from .meter import PATIENCE_SECONDS
from .topics import Count


class Connector(ABC):
    def __init__(self, source: Source, options: dict[str, str]) -> None:
        self.source = source
        self.config = {**source.config(), **options}
        self.name = self.config["name"]

    def topic(self, table: str) -> str:
        return f"{self.name}.{self.source.namespace}.{table}"

    @abstractmethod
    def take_position(self) -> None:
        """Runs until it has stored a position at the log's end, and stops."""

    @abstractmethod
    def running(self) -> AbstractContextManager[int]:
        """Starts it, and gives the id of the process that it runs in."""

    @abstractmethod
    def check(self) -> None:
        """Fails if the running connector has."""


class Rowtide(Connector):
    def __init__(self, program: str, source: Source, options: dict[str, str]) -> None:
        super().__init__(source, options)
        self.folder = source.database.folder / self.name
        self.folder.mkdir()
        (self.folder / "config.json").write_text(json.dumps(self.config))
        self.command = [program, "run", "config.json"]

    def take_position(self) -> None:
        run(*self.command, "--until", "caught-up", cwd=self.folder)

    @contextmanager
    def running(self) -> Iterator[int]:
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=subprocess.PIPE, stderr=log)
        with self.process:
            try:
                yield self.process.pid
                self.process.terminate()
                self.unread = self.process.communicate(timeout=PATIENCE_SECONDS)[0]
            finally:
                self.process.kill()

    def check(self) -> None:
        if self.process.poll() is not None:
            said = (self.folder / "log").read_text()[-2000:]
            raise Failure(f"rowtide ended with status {self.process.returncode}:\n{said}")


class Debezium(Connector):
    def __init__(self, worker: Connect, broker: Kafka, source: Source, options: dict[str, str]) -> None:
        super().__init__(source, options)
        self.worker, self.broker, self.path = worker, broker, f"/connectors/{self.name}"
        if source.engine == "mysql":
            self.config["schema.history.internal.kafka.bootstrap.servers"] = f"127.0.0.1:{broker.port}"
            self.config["schema.history.internal.kafka.topic"] = f"{self.name}-history"
        worker.ask("POST", "/connectors", {"name": self.name, "config": self.config, "initial_state": "STOPPED"})

    def take_position(self) -> None:
        """It stores a position only with a record, so this writes until one has come."""
        ticks = Count(self.broker, self.topic("ticks"))

        def has_streamed() -> bool:
            self.check()
            self.source.tick()
            return ticks.update().committed > 0 and bool(self.worker.ask("GET", f"{self.path}/offsets")["offsets"])

        with self.running():
            wait_until("Debezium's first record", has_streamed)

    @contextmanager
    def running(self) -> Iterator[int]:
        assert self.worker.process
        self.worker.ask("PUT", f"{self.path}/resume")
        yield self.worker.process.pid
        self.worker.ask("PUT", f"{self.path}/stop")
        wait_until("Debezium to stop", lambda: not self.worker.ask("GET", f"{self.path}/status")["tasks"])

    def check(self) -> None:
        status = self.worker.ask("GET", f"{self.path}/status")
        for part in (status["connector"], *status["tasks"]):
            if part["state"] == "FAILED":
                raise Failure(f"Debezium failed:\n{part['trace'][:3000]}")


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(0.2)
