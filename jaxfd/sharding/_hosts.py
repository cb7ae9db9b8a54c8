"""Join several processes, so that `jax.devices()` lists the devices of them all."""

import contextlib
import functools
from unittest import mock

import jax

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
    with _collectives_on_loopback() if host in (LOOPBACK, "localhost") else contextlib.nullcontext():
        jax.devices()


def _collectives_on_loopback() -> contextlib.AbstractContextManager:
    """CPU collectives listen wherever the host's name resolves to. jaxlib takes another address; JAX passes none."""
    from jaxlib import _jax

    bound = functools.partial(_jax.make_gloo_tcp_collectives, hostname=LOOPBACK)
    return mock.patch.object(_jax, "make_gloo_tcp_collectives", bound)
