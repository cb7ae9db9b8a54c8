"""Keep compiled programs between commands."""

import contextlib
import os
from pathlib import Path


def enable() -> None:
    """Call before importing JAX. Whoever can write to the cache can run code, so it must be the user's alone."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    # Without a home that can be written to, compile each time.
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxfd"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
