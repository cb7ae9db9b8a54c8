"""Join several processes, so that `jax.devices()` lists the devices of them all."""

import contextlib
import ipaddress
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import jax.extend.backend

LOOPBACK = "127.0.0.1"


def join(address: str, processes: int, process: int, *, timeout: int = 60) -> None:
    """Call once in each of the `processes`, numbered from 0, before anything else that uses JAX.

    Process 0 listens at `address`, "host:port", and on no other interface. Nothing is authenticated or encrypted.
    A process that fails to appear, or falls silent, for `timeout` seconds ends the others with an error.
    """
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or not 0 <= process < processes or timeout < 1:
        raise ValueError(
            f'expected an address such as "{LOOPBACK}:7600", 0 ≤ process < processes and timeout ≥ 1; '
            f"got {address!r}, process {process} of {processes} and timeout {timeout}"
        )
    with _collectives_on_loopback() if _is_loopback(host) else contextlib.nullcontext():
        jax.distributed.initialize(
            address,
            processes,
            process,
            cluster_detection_method="deactivate",
            initialization_timeout=timeout,
            heartbeat_timeout_seconds=timeout,
            shutdown_timeout_seconds=timeout,
            coordinator_bind_address=address,
        )
        jax.devices()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@contextlib.contextmanager
def _collectives_on_loopback() -> Iterator[None]:
    """CPU collectives listen wherever the host's name resolves to. jaxlib takes another address, but JAX has no setting
    for it, so a private function is replaced while the backend starts. If that has no effect, `join` fails.
    """
    from jaxlib import _jax

    make: Any = _jax.make_gloo_tcp_collectives
    with mock.patch.object(_jax, "make_gloo_tcp_collectives") as bound:
        bound.side_effect = lambda *args, **options: make(*args, **options | {"hostname": LOOPBACK})
        yield
    gloo = jax.config.values["jax_cpu_collectives_implementation"] == "gloo"
    if gloo and "cpu" in jax.extend.backend.backends() and not bound.called:
        jax.extend.backend.clear_backends()
        raise RuntimeError(
            f"JAX {jax.__version__} did not let its collectives be held to loopback: to listen at the address of "
            "the host's name, call jax.distributed.initialize yourself"
        )
