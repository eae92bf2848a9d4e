"""What the benchmarks share: the data folder, timing, peak memory and printing."""

import multiprocessing
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd


def data_folder():
    if not os.environ.get("GNSSJAX_DATA"):
        sys.exit("Set GNSSJAX_DATA to the folder of recordings.")
    return Path(os.environ["GNSSJAX_DATA"]).resolve()


def timed(function, *arguments, **options):
    """The result of one call, and its seconds."""
    began = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - began


def best_seconds(function, *arguments, repeats=3, **options):
    return min(timed(function, *arguments, **options)[1] for _ in range(repeats))


def _with_peak(function, arguments):
    result = function(*arguments)
    # Not getrusage: a child inherits its parent's peak there.
    return result, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def in_new_process(function, *arguments):
    """The result of a module-level function run in a fresh interpreter, and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
