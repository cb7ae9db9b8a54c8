import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import jaxfd
from jaxfd.methods import blas
from jaxfd.methods.linear import Linear
from tests.signals import machine


@pytest.fixture
def threads():
    pools = blas._pools()
    if not pools.lib_controllers:
        pytest.skip("this BLAS has no pool that can be limited")
    # A thread that sets a limit keeps others from changing it, until that thread ends.
    with ThreadPoolExecutor(1) as other:
        limit = other.submit(pools.limit, limits=2).result()
    yield lambda: {pool.num_threads for pool in pools.lib_controllers}
    with ThreadPoolExecutor(1) as other:
        other.submit(limit.restore_original_limits).result()


def test_a_fit_has_one_thread_and_gives_the_others_back_even_if_it_fails(threads, monkeypatch):
    def fit(self, task):
        raise ValueError(f"threads: {threads()}")

    monkeypatch.setattr(Linear, "fit", fit)
    with pytest.raises(ValueError, match=r"threads: \{1\}"):
        jaxfd.fit(machine(100), "linear")
    assert threads() == {2}


def test_overlapping_fits_leave_the_pools_as_they_were(threads):
    entered, finish = threading.Event(), threading.Event()

    @blas.one_thread()
    def second():
        entered.set()
        finish.wait(10)

    with ThreadPoolExecutor(1) as other:
        with blas.one_thread():
            other.submit(second)
            assert entered.wait(10)
        finish.set()
    assert threads() == {2}
