"""Seconds and peak memory to read a day of RINEX 3, against pyrtklib and gnssmultipath.

Each reader runs in a process of its own, on the same uncompressed file. pyrtklib keeps three signals a satellite.
"""

import contextlib
import io
import tempfile
from pathlib import Path

from bench.common import best_seconds, data_folder, in_new_process, show


def ours(path):
    from gnssjax.io.observations import read_observations

    return best_seconds(read_observations, path, repeats=5)


def pyrtklib(path):
    import pyrtklib as rtk

    def read():
        observations = rtk.obs_t()
        assert rtk.readrnx(path, 1, "", observations, rtk.nav_t(), rtk.sta_t()) > 0
        rtk.freeobs(observations)

    return best_seconds(read, repeats=5)


def gnssmultipath(path):
    from gnssmultipath.readers.readRinexObs import readRinexObs

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return best_seconds(readRinexObs, path)


def main():
    from gnssjax.io.files import read_bytes

    for station in ("CEBR", "ESBC"):
        source = next(data_folder().glob(f"stations/*/{station}*"))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "day.rnx")
            size = path.write_bytes(read_bytes(source))
            runs = {reader.__name__: in_new_process(reader, str(path)) for reader in (ours, pyrtklib, gnssmultipath)}
        runs["ours, from .crx.gz"] = in_new_process(ours, str(source))
        rows = [
            {"reader": name, "seconds": seconds, "times ours": seconds / runs["ours"][0], "peak MB": peak_mb}
            for name, (seconds, peak_mb) in runs.items()
        ]
        show(f"{station}, {size / 1e6:.0f} MB", rows)


if __name__ == "__main__":
    main()
