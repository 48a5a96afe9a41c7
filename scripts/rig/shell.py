"""Running other programs, and failing with a message for the user."""

from __future__ import annotations

import os
import subprocess
import sys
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
    return done.stdout
