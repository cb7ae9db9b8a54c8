import os
from pathlib import Path

import pytest

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("JAXFD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public recordings are absent: set JAXFD_DATA to their folder")
    return folder


@pytest.fixture(autouse=True)
def _default_dispatch():
    """`jaxfd detect` changes this for its process, which here is shared."""
    import jax  # Only once the settings above are made.

    jax.config.update("jax_cpu_enable_async_dispatch", True)
