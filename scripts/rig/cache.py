"""The folder that holds installed servers between runs.

An entry counts only once its stamp exists, and is made under a lock, so parallel runs share one
installation and an interrupted one is made again.
"""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .shell import IS_ROOT, Failure


def root() -> Path:
    if chosen := os.environ.get("ROWTIDE_SERVERS"):
        folder = Path(chosen).resolve()
    elif IS_ROOT:
        # PostgreSQL refuses to run as root, and no other user can enter root's home.
        folder = Path("/var/cache/rowtide-servers")
    else:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rowtide-servers"
    try:
        (folder / "stamps").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Failure(f"cannot write to {folder} ({error.strerror}); set ROWTIDE_SERVERS to another folder") from None
    return folder


@contextmanager
def locked(name: str) -> Iterator[None]:
    with open(root() / "stamps" / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def entry(name: str, make: Callable[[Path], object]) -> Path:
    """Returns the entry's folder. On first use, `make` creates it."""
    folder = root() / name
    stamp = root() / "stamps" / name
    with locked(name):
        if not (stamp.exists() and folder.exists()):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            stamp.touch()
    return folder
