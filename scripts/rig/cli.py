"""Runs a throw-away server on loopback, or installs servers ahead of their use.

`run` prints the server's address as one line of JSON. It then reads commands from stdin (stop, kill,
start, freeze, thaw, promote, upgrade) and answers each with a line of JSON, which has "error" if the command failed.
When stdin closes, the server and its data are removed.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable

from . import catalog
from .clients import CLIENTS
from .server import Request, Server
from .shell import Failure, say


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/server", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    names = ", ".join(catalog.NAMES)
    run = commands.add_parser("run", help="run a server until stdin closes")
    run.add_argument("name", choices=catalog.NAMES, metavar="NAME", help=names)
    run.add_argument("settings", nargs="*", metavar="SETTING=VALUE", help="in the server's own spelling")
    run.add_argument("--tls", action="store_true", help="serve TLS, and for Kafka SASL too")
    run.add_argument("--replica-of", type=int, metavar="PORT", help="follow the server on this port")
    install = commands.add_parser("install", help="install servers")
    install.add_argument("names", nargs="+", choices=[*catalog.NAMES, *CLIENTS], metavar="NAME", help=names)
    client = commands.add_parser("client", help="install a client, and print how to run it as JSON")
    client.add_argument("name", choices=CLIENTS)
    arguments = parser.parse_args(words)

    if arguments.command == "install":
        sys.exit(0 if install_all(arguments.names) else 1)
    if arguments.command == "client":
        return print(json.dumps(CLIENTS[arguments.name]()))
    request = Request(arguments.name, arguments.settings, arguments.tls, arguments.replica_of)
    try:
        with catalog.install(request) as server:
            serve(server)
    except Failure as failure:
        answer({"error": str(failure)})
        sys.exit(1)


def install_all(names: list[str]) -> bool:
    """Goes on after a failure, so that one run names everything that is missing."""
    complete = True
    for name in names:
        try:
            if name in CLIENTS:
                CLIENTS[name]()
            else:
                catalog.install(Request(name))
        except Failure as failure:
            say(str(failure))
            complete = False
    return complete


def serve(server: Server) -> None:
    commands: dict[str, Callable[[], None]] = {
        "stop": server.stop, "kill": server.kill, "start": server.start, "promote": server.promote,
        "freeze": server.freeze, "thaw": server.thaw, "upgrade": server.upgrade,
    }
    answer(server.address())
    for line in sys.stdin:
        try:
            if line.strip() not in commands:
                raise Failure(f"unknown command {line.strip()!r}; the commands are {', '.join(commands)}")
            commands[line.strip()]()
            answer({})
        except Failure as failure:
            answer({"error": str(failure)})


def answer(message: dict[str, object]) -> None:
    print(json.dumps(message), flush=True)
