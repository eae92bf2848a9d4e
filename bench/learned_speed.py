"""The times of the `learned` method on a drive of 30 minutes; with `memory`, its peak on a simulated log of 10 hours.

python -m bench.learned_speed [memory]
"""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.common import best_seconds, in_new_process, show, timed
from bench.drives import drives


def command_seconds(files, folder, *options):
    """Of the first run, which compiles, and of the best of two more."""
    command = [sys.executable, "-m", "gnssjax", "position", *files, "-o", Path(folder, "track.csv"), *options]
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
    first_s, *later_s = (timed(subprocess.run, command, check=True, capture_output=True, env=env)[1] for _ in range(3))
    return first_s, min(later_s)


def times(folder):
    files = next(drive.files for drive in drives("test") if drive.name == "beijing-downtown")
    first_s, command_s = command_seconds(files, folder)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    from gnssjax.positioning import stream
    from gnssjax.workflows.inputs import read_drive
    from gnssjax.workflows.position import find_track

    warm_s = best_seconds(find_track, files)
    state, steps_s = stream.init(), []
    for time_s, rows in read_drive(files)[0].groupby("gps_time_s"):
        (state, _), seconds = timed(stream.step, state, time_s, rows)
        steps_s.append(seconds)
    figures = {
        "smoothed, files to track, warm (s)": warm_s,
        "whole command, compiling (s)": first_s,
        "whole command, compiled (s)": command_s,
        "stream.step, median (ms)": 1e3 * np.median(steps_s),
        "stream.step, 99th percentile (ms)": 1e3 * np.percentile(steps_s, 99),
    }
    show(f"beijing-downtown, {len(steps_s):,} epochs", [{"what": k, "time": v} for k, v in figures.items()])


def write_long_log(folder):
    from gnssjax.simulate.recording import simulate_drive, write_recording

    return write_recording(simulate_drive(seed=0, city="open_sky", duration_s=36_000), folder)


def run_command(*arguments):
    from gnssjax.cli import main

    sys.argv = ["gnssjax", *map(str, arguments)]
    try:
        main()
    except SystemExit as done:
        if done.code:
            raise


def memory(folder):
    log, orbits, truth = in_new_process(write_long_log, folder)[0]
    arguments = ["position", log, orbits, "--truth", truth, "-o", Path(folder, "track.csv")]
    (_, peak_mb), seconds = timed(in_new_process, run_command, *arguments)
    show("A dual-frequency phone for 10 hours at 1 Hz", [{"peak_mb": peak_mb, "seconds": seconds}])


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["memory"]):
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        (memory if sys.argv[1:] else times)(scratch)
