"""Debian's RabbitMQ, with the user `cdc` and the password `secret`. With TLS it has a second listener."""

from __future__ import annotations

import subprocess
from typing import Any

from . import certificates, packages
from .server import Request, Server
from .shell import Word

NAMES = ["rabbitmq"]
ERLANG = ["base", "asn1", "crypto", "eldap", "inets", "mnesia", "os-mon", "parsetools", "public-key", "runtime-tools",
          "ssl", "syntax-tools", "tools", "xmerl"]


class RabbitMq(Server):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.root = packages.debian("rabbitmq", "rabbitmq-server", *(f"erlang-{part}" for part in ERLANG))
        self.programs = next(self.root.glob("usr/lib/erlang/erts-*/bin"))
        self.ports: dict[str, int] = {}
        self.mapper: subprocess.Popen[bytes] | None = None

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self.mapper:
            self.mapper.kill()
            self.mapper.wait()

    def prepare(self) -> None:
        # Erlang would start its port mapper as a daemon, which outlives the node.
        self.ports["EPMD"] = self.claim_port()
        self.mapper = subprocess.Popen([self.programs / "epmd", "-address", "127.0.0.1"], stdin=subprocess.DEVNULL,
                                       preexec_fn=self.die_with_parent, **self.process_options())
        settings = [f"listeners.tcp.1=127.0.0.1:{self.port}", "default_user=cdc", "default_pass=secret"]
        if self.request.tls:
            issued, self.ports["SSL"] = certificates.folder(), self.claim_port()
            settings += [f"listeners.ssl.1=127.0.0.1:{self.ports['SSL']}", f"ssl_options.cacertfile={issued}/ca.pem",
                         f"ssl_options.certfile={issued}/server.pem", f"ssl_options.keyfile={issued}/server.key"]
        (self.folder / "rabbitmq.conf").write_text("\n".join([*settings, *self.request.settings]) + "\n")

    def process_options(self) -> dict[str, Any]:
        """What the scripts of Erlang and RabbitMQ would set, which know only the system's folders."""
        plugins = next(self.root.glob("usr/lib/rabbitmq/lib/*/plugins"))
        settings = {
            "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": self.folder, "ROOTDIR": self.programs.parent.parent,
            "BINDIR": self.programs, "EMU": "beam", "PROGNAME": "erl", "ERL_LIBS": plugins,
            "RABBITMQ_PLUGINS_DIR": plugins, "RABBITMQ_NODENAME": "rabbit@localhost", "RABBITMQ_LOGS": "-",
            "RABBITMQ_CONFIG_FILE": self.folder / "rabbitmq.conf", "RABBITMQ_CONF_ENV_FILE": self.folder / "none",
            "RABBITMQ_MNESIA_BASE": self.data, "RABBITMQ_LOG_BASE": self.folder,
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.folder / "plugins", "ERL_EPMD_PORT": self.ports["EPMD"],
        }
        return {"env": {**packages.debian_environment(self.root), **{key: str(it) for key, it in settings.items()}}}

    def command(self) -> list[Word]:
        alone = "-sname rabbit@localhost -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
        idle = "+sbwt none +sbwtdcpu none +sbwtdio none"
        return [self.programs / "erlexec", *f"{alone} {idle} -noinput -boot start_sasl -s rabbit boot".split()]

    def answers(self) -> bool:
        return "Server startup complete" in self.log()

    def furnish(self) -> None:
        """Queues are made by those who read them."""

    def address(self) -> dict[str, object]:
        return {**super().address(), "listeners": self.ports}
