"""Running other programs, and failing with a message for the user."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Union

Word = Union[str, int, Path]
IS_ROOT = os.geteuid() == 0


class Failure(Exception):
    """Its message names the cause and, where there is one, the remedy."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: Word, stdin: str = "", **options: Any) -> str:
    """Runs a command to its end and returns what it printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, input=stdin, capture_output=True, encoding="utf-8", errors="replace", **options)
    except OSError as error:
        raise Failure(f"cannot run {words[0]}: {error.strerror}") from None
    if done.returncode != 0:
        said = (done.stdout + done.stderr).strip()[-1500:]
        raise Failure(f"{Path(words[0]).name} ended with status {done.returncode}:\n{said}")
    return str(done.stdout)


def run_script(main: Callable[[list[str]], None]) -> None:
    """Runs a script's `main`. A signal unwinds it, so that its servers are removed, and a failure is one message."""

    def leave(number: int, _frame: object) -> None:
        sys.exit(128 + number)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, leave)
    # What root installs, `nobody` must be able to run.
    os.umask(0o022)
    try:
        main(sys.argv[1:])
    except Failure as failure:
        sys.exit(f"error: {failure}")
