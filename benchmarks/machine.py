"""Give every contender the same cores, and say what the machine is."""

import datetime
import importlib.metadata
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

THREAD_SETTINGS = ["OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"]


def restrict(cores: int | None, device: str | None) -> None:
    """Call before importing any numerical library. Each core becomes one CPU device of JAX."""
    if device:
        os.environ["JAX_PLATFORMS"] = {"gpu": "cuda,cpu", "tpu": "tpu,cpu"}.get(device, device)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # A peer may need the accelerator too.
    if cores is None:
        return
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    os.environ.update({f"{library}_NUM_THREADS": str(cores) for library in THREAD_SETTINGS})
    os.environ["JAX_NUM_CPU_DEVICES"] = str(cores)


def describe() -> dict[str, Any]:
    """Call after the run: the versions are those of the libraries that it imported."""
    import jax

    cpuinfo = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    providers = importlib.metadata.packages_distributions()
    imported = sorted(
        {name for module in providers.keys() & sys.modules.keys() for name in providers[module]}
    )
    return {
        "date": datetime.date.today().isoformat(),
        "device": jax.devices()[0].device_kind,
        "platform": jax.default_backend(),
        "devices": jax.device_count(),
        "cpu": cpu[1] if cpu else platform.processor(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "python": platform.python_version(),
        "versions": {name: importlib.metadata.version(name) for name in imported},
    }


def title(about: dict[str, Any]) -> str:
    cpu = f"{about['cores']} core{'s' * (about['cores'] > 1)} of {about['cpu']}"
    where = cpu if about["platform"] == "cpu" else f"{about['device']} with {cpu}"
    return f"{where}, JAX {about['versions']['jax']}, Python {about['python']}, {about['date']}"
