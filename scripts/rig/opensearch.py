"""A node of OpenSearch that is a cluster by itself, without plugins."""

from __future__ import annotations

import shutil
from typing import Any

from . import packages
from .server import Request, Server
from .shell import IS_ROOT, Word

NAMES = ["opensearch"]
VERSION = "2"
# The others only slow its start.
MODULES = ["transport-netty4", "reindex"]
SETTINGS = ["discovery.type=single-node", "network.host=127.0.0.1", "node.name=rig",
            "cluster.routing.allocation.disk.threshold_enabled=false"]
LOGGING = """appender.out.type=Console
appender.out.name=out
rootLogger.level=warn
rootLogger.appenderRef.out.ref=out
logger.gateway.name=org.opensearch.gateway
logger.gateway.level=info
"""


class OpenSearch(Server):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        prefix = packages.conda(f"opensearch-{VERSION}", f"opensearch={VERSION}")
        self.programs = next(prefix.glob("**/modules/reindex")).parent.parent
        self.java_home = packages.java()

    def prepare(self) -> None:
        for name in ("config", "plugins", "modules", "bin"):
            (self.folder / name).mkdir()
        (self.folder / "lib").symlink_to(self.programs / "lib")
        for module in MODULES:
            shutil.copytree(self.programs / "modules" / module, self.folder / "modules" / module)
        (self.folder / "config/log4j2.properties").write_text(LOGGING)
        self.ports = [f"http.port={self.port}", f"transport.port={self.claim_port()}"]
        if IS_ROOT:
            for path in (self.folder, self.folder / "config"):
                shutil.chown(path, "nobody")

    def process_options(self) -> dict[str, Any]:
        """It refuses to run as root."""
        return {"user": "nobody"} if IS_ROOT else {}

    def command(self) -> list[Word]:
        properties = [f"opensearch.path.home={self.folder}", f"opensearch.path.conf={self.folder}/config",
                      "opensearch.distribution.type=tar", f"java.io.tmpdir={self.folder}", "log4j2.disable.jmx=true",
                      "java.security.manager=allow", "java.net.preferIPv4Stack=true"]
        return [self.java_home / "bin/java", *packages.QUICK_JVM.split(), "-Xms256m", "-Xmx256m",
                *(f"-D{it}" for it in properties), "-cp", self.programs / "lib/*", "org.opensearch.bootstrap.OpenSearch",
                *(f"-E{it}" for it in [*SETTINGS, *self.ports, *self.request.settings])]

    def answers(self) -> bool:
        return "indices into cluster_state" in self.log()

    def furnish(self) -> None:
        """Indexes are made by those who write to them."""
