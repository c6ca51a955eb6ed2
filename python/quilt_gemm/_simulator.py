"""Keeps a long launch on the simulator from looking like a hang."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from quilt_gemm._library import Progress

QUIET_SECONDS = 2.0


def watch(run: Callable[[], None], progress: Progress, bytes_to_write: Callable[[], int]) -> None:
    """Call `run` in a thread, so that this one can show its progress and take Ctrl-C."""
    start, total = time.monotonic(), 0
    with ThreadPoolExecutor(1) as pool:
        try:
            launch = pool.submit(run)
            while not wait([launch], 1 if total else QUIET_SECONDS).done:
                if not total:
                    total = max(bytes_to_write(), 1)
                    _say("quilt_gemm: CPU tensors run on a simulator, which is slow; use a GPU. Ctrl-C stops it.\n")
                done = min(progress.bytes_written / total, 0.99)
                _say(f"\rquilt_gemm: {done:.0%} after {time.monotonic() - start:.0f} s")
        except BaseException:
            progress.stop = 1
            raise
        finally:
            if total:
                _say("\n")
    launch.result()


def _say(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
