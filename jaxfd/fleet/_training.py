"""Fit many models so that their networks train in one batched call.

Each fit is the ordinary one. It runs in a thread of its own only so that it can wait at `flows.train` for the
others: one runs at a time.
"""

import functools
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfd import trainer
from jaxfd.device import by_platform
from jaxfd.methods.base import Progress
from jaxfd.model import Model
from jaxfd.sharding import batch

MOST_AT_ONCE = 256


def together(jobs: Sequence[Callable[[], Model]], mesh: Mesh, progress: Progress | None) -> list[Model]:
    """The result of each job. The first error ends them all."""
    pauses: queue.SimpleQueue[Future | tuple[trainer.Request, Future]] = queue.SimpleQueue()
    waiting: list[tuple[trainer.Request, Future]] = []
    results: list[Future] = []
    stopped, done = Future[Any](), 0

    def wait_for_training(request: trainer.Request) -> Any:
        answer = Future[Any]()
        stopped.add_done_callback(lambda _: answer.cancel())
        pauses.put((request, answer))
        return answer.result()

    def until_the_job_pauses() -> None:
        nonlocal done
        pause = pauses.get()
        if isinstance(pause, tuple):
            waiting.append(pause)
            return
        pause.result()
        done += 1
        if progress:
            progress(done, len(jobs))

    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        try:
            for job in jobs:
                results.append(pool.submit(trainer.using, wait_for_training, job))
                results[-1].add_done_callback(pauses.put)
                until_the_job_pauses()
                while waiting and (len(results) == len(jobs) or _enough(waiting, mesh)):
                    requests, answers = zip(*waiting, strict=True)
                    waiting.clear()
                    for answer, training in zip(answers, _train(requests, mesh), strict=True):
                        answer.set_result(training)
                        until_the_job_pauses()
        finally:
            stopped.set_result(None)
    return [result.result() for result in results]


def _enough(waiting: Sequence[tuple[trainer.Request, Future]], mesh: Mesh) -> bool:
    """Whether the waiting fits' rows fill the memory that one call may take."""
    share = sum(request.rows.nbytes for request, _ in waiting) / mesh.size
    full = share >= by_platform(cpu=2**27, accelerator=2**32) and len(waiting) % mesh.size == 0
    return full or len(waiting) == MOST_AT_ONCE


def _train(requests: Sequence[trainer.Request], mesh: Mesh) -> list[Any]:
    """One call for all requests that have the same network, schedule and shapes."""
    alike: dict[Any, list[int]] = {}
    for i, r in enumerate(requests):
        alike.setdefault((r.objective, r.schedule, r.rows.shape, np.shape(r.validation)), []).append(i)
    trainings: dict[int, Any] = {}
    for (objective, schedule, *_), members in alike.items():
        data = [(jax.random.key_data(requests[i].key), *requests[i][3:6]) for i in members]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *data)
        leaves, tree = jax.tree.flatten(batch.from_host(_one(objective, schedule), mesh, *stacked))
        trainings |= {
            i: jax.tree.unflatten(tree, [leaf[at] for leaf in leaves]) for at, i in enumerate(members)
        }
    return [trainings[i] for i in range(len(requests))]


@functools.cache
def _one(objective: Any, schedule: Any) -> Callable[..., Any]:
    from jaxfd.flows import training

    def train(key: jax.Array, *data: Any) -> Any:
        rows, used, validation = data
        key = jax.random.wrap_key_data(key)
        return training.run(trainer.Request(objective, schedule, key, rows, used, validation, None))

    return train
