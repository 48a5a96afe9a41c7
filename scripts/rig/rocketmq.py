"""RocketMQ's name server, on the server's port, and a broker.

The listener HTTP leads to RocketMQ's own clients, and LONE to a name server that no broker knows.
SECOND is the port of another broker, which tests start and stop.
"""

from __future__ import annotations

import socket
from pathlib import Path

from . import packages
from .server import Request, Server
from .shell import Word, run

NAMES = ["rocketmq"]
VERSION = "5.1.4"
SETTINGS = ["brokerName=rig", "brokerIP1=127.0.0.1", "brokerIP2=127.0.0.1", "flushDiskType=SYNC_FLUSH",
            "mappedFileSizeCommitLog=16777216", "mappedFileSizeConsumeQueue=200000", "messageIndexEnable=false",
            "timerWheelEnable=false", "brokerFastFailureEnable=false"]
OPENED = ["java.nio", "sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc"]


class RocketMq(Server):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        artifacts = [f"org.apache.rocketmq:rocketmq-{part}:{VERSION}" for part in ("broker", "namesrv")]
        self.jars = packages.maven(f"rocketmq-{VERSION}", *artifacts)
        self.java_home = packages.java()

    def prepare(self) -> None:
        # The broker also listens two ports below its own.
        self.ports = {"BROKER": self.claim_port(also_below=2), "HTTP": self.claim_port(), "LONE": self.claim_port(),
                      "SECOND": self.claim_port(also_below=2)}
        run(self.java_home / "bin/javac", *(f"-J{flag}" for flag in packages.QUICK_JVM.split()), "-proc:none",
            "-cp", self.jars / "*", "-d", self.folder, Path(__file__).with_name("RocketMq.java"))
        service = self.folder / "META-INF/service/org.apache.rocketmq.store.ha.HAService"
        service.parent.mkdir(parents=True)
        service.write_text("RocketMq$NoReplicas\n")

    def command(self) -> list[Word]:
        properties = [f"user.home={self.folder}", "java.net.preferIPv4Stack=true", "tls.server.mode=disabled",
                      "sun.net.httpserver.nodelay=true"]
        return [self.java_home / "bin/java", *packages.QUICK_JVM.split(), "-Xms128m", "-Xmx384m",
                *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED),
                *(f"-D{it}" for it in properties), "-cp", f"{self.folder}:{self.jars}/*", "RocketMq",
                self.port, *self.ports.values(), f"namesrvAddr=127.0.0.1:{self.port}", *SETTINGS, *self.request.settings]

    def answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports["HTTP"])) == 0

    def furnish(self) -> None:
        """Topics are made by those who send to them."""

    def address(self) -> dict[str, object]:
        return {**super().address(), "listeners": self.ports}
