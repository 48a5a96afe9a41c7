"""What every throw-away server has: a folder, a port, and a process that cannot outlive this one."""

from __future__ import annotations

import ctypes
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from . import certificates
from .shell import Failure, Word

PATIENCE_SECONDS = 240
PR_SET_PDEATHSIG = 1
AnyServer = TypeVar("AnyServer", bound="Server")


@dataclass
class Request:
    """The server that was asked for, such as `mysql-8.4` with `gtid-mode=OFF`."""

    name: str
    settings: list[str] = field(default_factory=list)
    tls: bool = False
    replica_of: int | None = None


class Server(ABC):
    """Making one installs its programs; entering it starts it; leaving it removes every trace."""

    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL

    def __init__(self, request: Request) -> None:
        self.request = request
        self.process: subprocess.Popen[bytes] | None = None
        self.claims: list[socket.socket] = []

    @abstractmethod
    def prepare(self) -> None:
        """Fills `self.folder` before the first start."""

    @abstractmethod
    def command(self) -> list[Word]:
        """The server's command line."""

    @abstractmethod
    def answers(self) -> bool:
        """Whether it serves clients yet."""

    @abstractmethod
    def furnish(self) -> None:
        """Runs once, after the first start."""

    def process_options(self) -> dict[str, Any]:
        return {}

    def promote(self) -> None:
        raise Failure(f"{self.request.name} has no replicas")

    def upgrade(self) -> None:
        raise Failure(f"{self.request.name} cannot be upgraded in place")

    def address(self) -> dict[str, object]:
        address: dict[str, object] = {"host": "127.0.0.1", "port": self.port, "folder": str(self.folder)}
        if self.request.tls:
            address["certificates"] = str(certificates.folder())
        return address

    def __enter__(self: AnyServer) -> AnyServer:
        self.folder = Path(tempfile.mkdtemp(prefix="rowtide-server-"))
        self.data = self.folder / "data"
        try:
            self.port = self.claim_port()
            self.prepare()
            self.start()
            self.furnish()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def claim_port(self, also_below: int = 0) -> int:
        """Returns a port that stays ours while the server is down.

        It lies below the range that the kernel gives to outgoing connections, and a UDP socket of the
        same number tells other runs that it is taken.
        """
        for port in random.sample(range(15000, 32000), 100):
            if all(self.claim(number) for number in range(port - also_below, port + 1)):
                return port
        raise Failure("found no free port on 127.0.0.1")

    def claim(self, port: int) -> bool:
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            return False
        self.claims.append(claim)
        return True

    def start(self) -> None:
        if self.process:
            raise Failure(f"{self.request.name} runs already")
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in self.command()],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder,
                start_new_session=True, preexec_fn=self.die_with_parent, **self.process_options(),
            )
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (self.listens() and self.answers()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise Failure(f"{self.request.name} did not start:\n{self.log()[-2000:]}")
            time.sleep(0.05)

    def die_with_parent(self) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(self.kill_signal))

    def listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def stop(self) -> None:
        self.end(self.stop_signal)

    def kill(self) -> None:
        self.end(self.kill_signal)

    def freeze(self) -> None:
        """Its connections stay open, and nothing answers on them until `thaw`."""
        self.signal_all(signal.SIGSTOP)

    def thaw(self) -> None:
        self.signal_all(signal.SIGCONT)

    def signal_all(self, how: signal.Signals) -> None:
        if not self.process:
            raise Failure(f"{self.request.name} does not run")
        os.killpg(self.process.pid, how)

    def end(self, how: signal.Signals) -> None:
        if not self.process:
            return
        self.process.send_signal(how)
        try:
            self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            raise Failure(f"{self.request.name} ignored {how.name}:\n{self.log()[-2000:]}") from None
        finally:
            self.process = None
