"""Hands chunks of rows to worker processes, and writes their answers in the rows' order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from nextrank.batch import output
from nextrank.batch.rows import BatchInput
from nextrank.batch.worker import BatchJob, BatchWorker, Done, Row, Tally
from nextrank.errors import DataError, UnavailableError

CHUNK = 100  # rows
CHUNKS_AHEAD = 3  # for each worker; this is what keeps memory flat

_worker: BatchWorker | None = None


def run(job: BatchJob, rows: BatchInput, out: Path, workers: int) -> Tally:
    chunks = iter(lambda: list(islice(rows.each, CHUNK)), [])
    if rows.expected is not None:
        workers = min(workers, rows.expected // CHUNK + 1)
    finished = _here(job, chunks) if workers == 1 else _in_processes(job, chunks, workers)
    tally = Tally()

    def counted() -> Iterator[output.Rendered]:
        with tqdm(total=rows.expected, unit=" lists", mininterval=1) as bar:
            for done in finished:
                tally.add(done.tally)
                for problem in done.problems:
                    bar.write(f"Skipped {problem}", bar.fp)
                bar.update(done.tally.answered + done.tally.skipped)
                yield done.output
            bar.total = bar.n
        if tally.skipped and not tally.answered:
            raise DataError("Every row failed, so nothing was written.")

    with closing(finished):
        output.write(out, counted(), job.template().fields)
    return tally


def _here(job: BatchJob, chunks: Iterator[list[Row]]) -> Generator[Done, None, None]:
    with closing(BatchWorker(job)) as worker:
        yield from map(worker.answer, chunks)


def _in_processes(
    job: BatchJob, chunks: Iterator[list[Row]], workers: int
) -> Generator[Done, None, None]:
    spawning, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
    pending: deque[Future[Done]] = deque()
    with ProcessPoolExecutor(workers, spawning, _follow_the_parent) as pool:
        try:
            for chunk in chunks:
                pending.append(pool.submit(_answer, job, chunk))
                if len(pending) >= workers * CHUNKS_AHEAD:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenProcessPool:
            message = "A worker was killed, most likely for lack of memory. Try fewer --workers."
            raise UnavailableError(message) from None
        except BaseException:
            for child in set(multiprocessing.active_children()).difference(others):
                child.terminate()  # or the pool would first finish the chunks that are waiting
            raise


def _follow_the_parent() -> None:
    def exit_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_it, daemon=True).start()


def _answer(job: BatchJob, rows: list[Row]) -> Done:
    """Answer a chunk. The worker loads here, not at pool start, so its errors reach the user."""
    global _worker
    if _worker is None:
        _worker = BatchWorker(job)
    return _worker.answer(rows)
