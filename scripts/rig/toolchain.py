"""Building rowtide."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from pathlib import Path

from .shell import Failure

PROJECT = Path(__file__).resolve().parents[2]


def environment() -> dict[str, str]:
    """The environment for cargo. It links the system's OpenSSL where it can, since building one takes minutes."""
    variables = dict(os.environ)
    if shutil.which("pkg-config") and subprocess.run(["pkg-config", "--exists", "openssl"]).returncode == 0:
        variables.setdefault("OPENSSL_NO_VENDOR", "1")
    if not shutil.which("cargo"):
        raise Failure("cargo is not on the PATH; install Rust with rustup")
    needed = {"cc": "gcc", "c++": "g++", "make": "make"}
    if variables.get("OPENSSL_NO_VENDOR", "0") == "0":
        needed["perl"] = "perl"
    if missing := [package for program, package in needed.items() if not shutil.which(program)]:
        raise Failure(f"the build lacks tools; on Debian and Ubuntu: apt-get install {' '.join(missing)}")
    return variables


def build(*options: str) -> str:
    """Returns the path of the program, which is a debug build unless cargo's `options` say otherwise."""
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics", *options]
    built = subprocess.run(command, cwd=PROJECT, env=environment(), stdout=subprocess.PIPE, text=True)
    if built.returncode != 0:
        raise Failure("the build failed")
    artifacts = [json.loads(line) for line in built.stdout.splitlines()]
    return next(str(artifact["executable"]) for artifact in artifacts if artifact.get("executable"))
