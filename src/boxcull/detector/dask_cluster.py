"""A Dask cluster as an executor whose workers are sent the model. Importing this needs the `dask` extra."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxcull.detector import workers
from boxcull.detector.core import Detector
from boxcull.detector.networks import whole_model
from boxcull.detector.workers import WorkerError
from boxcull.errors import InputError, import_extra

if TYPE_CHECKING:
    import distributed
else:
    distributed = import_extra("distributed", "dask")

_SECONDS_BETWEEN_COUNTS = 2
_ADDRESS = re.compile(r"(\w+://)?[^/\s]+:\d+(/\S*)?")


class _Delivery(distributed.WorkerPlugin):
    """The scheduler hands this to every worker, also to those that start later."""

    def __init__(self, detector: Detector) -> None:
        self.name, self._key = f"boxcull-{detector.key}", detector.key
        self._ending, self._content = Path(detector.model).suffix, whole_model(detector.model)

    def setup(self, worker: Any) -> None:
        self._path = Path(worker.local_directory, self.name + self._ending)
        self._path.write_bytes(self._content)
        workers.DELIVERED[self._key] = os.fspath(self._path)
        del self._content

    def teardown(self, worker: Any) -> None:
        workers.DELIVERED.pop(self._key, None)
        self._path.unlink(missing_ok=True)


class _ClusterExecutor(Executor):
    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._threads, self._counted_at = 0, -float("inf")

    @property
    def _max_workers(self) -> int:
        """Counted again now and then, as workers come and go."""
        if time.monotonic() > self._counted_at + _SECONDS_BETWEEN_COUNTS:
            self._threads, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        return self._threads

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(fn, *args, **kwargs)


@contextlib.contextmanager
def connected(
    scheduler: Any, detector: Detector, timeout: float, on_no_workers: Callable[[], object] | None
) -> Iterator[Executor]:
    with contextlib.ExitStack() as stack:
        is_client = isinstance(scheduler, distributed.Client)
        client = scheduler if is_client else stack.enter_context(_client(scheduler, timeout))
        address, delivery = client.scheduler.address, _Delivery(detector)
        try:
            client.register_plugin(delivery)
        except Exception as error:  # whatever the other side raised
            raise WorkerError(
                f"the cluster at {address} cannot take the model ({type(error).__name__}: {error}): "
                "its scheduler and workers need the same versions of Python, boxcull and distributed as this side"
            ) from None
        stack.callback(_withdraw, client, delivery.name)
        executor = _ClusterExecutor(client)
        try:
            if on_no_workers and not executor._max_workers:
                on_no_workers()
            yield executor
        except distributed.KilledWorker:
            raise WorkerError(f"one job ended several workers at {address} in a row: do they lack memory?") from None
        except Exception as error:
            is_lost = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if is_lost or (client.status != "running" and not isinstance(error, InputError)):
                raise WorkerError(f"the connection to the Dask scheduler at {address} was lost") from None
            raise


def _client(address: Any, timeout: float) -> Any:
    if not isinstance(address, str) or not _ADDRESS.fullmatch(address):
        raise InputError(f"scheduler must be an address such as tcp://host:8786, got {repr(address)[:80]}")
    try:
        return distributed.Client(address, timeout=timeout, set_as_default=False)
    except Exception as error:  # a server of another kind may give any error
        reason = error if isinstance(error, ValueError) else f"no answer within {timeout:g} s"
        raise InputError(f"no Dask scheduler can be reached at {address}: {reason}") from None


def _withdraw(client: Any, name: str) -> None:
    if client.status == "running":
        with contextlib.suppress(Exception):  # the results stand, whatever has become of the cluster
            client.unregister_worker_plugin(name)
