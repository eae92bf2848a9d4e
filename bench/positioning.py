"""The methods' scores, and the classical ones' speed against RTKLIB and gnss_lib_py.

python -m bench.positioning scores [train|test]
python -m bench.positioning speed
"""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bench.common import best_seconds, in_new_process, show, timed
from bench.drives import drives
from bench.wls_peer import gnss_lib_py_wls, peer_is_installed
from gnssjax.gnss.measurements import nominal_sigmas
from gnssjax.gnss.sky import POSITION
from gnssjax.gnss.snapshot import solve_position
from gnssjax.io.files import read_bytes
from gnssjax.io.truth import read_truth
from gnssjax.positioning.metrics import gsdc_score_m, track_errors
from gnssjax.positioning.track import METHODS, solve_track
from gnssjax.workflows.inputs import read_drive
from gnssjax.workflows.position import find_track

URBAN = ("beijing-downtown", "hongkong-tst-2019", "beijing-street", "hongkong-tst-2021-ublox.f9p.splitter")
# Single point with fault exclusion, broadcast atmosphere and every constellation.
RTKLIB_OPTIONS = (
    "pos1-posopt5=on\npos1-ionoopt=brdc\npos1-tropopt=saas\npos1-navsys=61\npos1-elmask=10\nout-timeform=tow\n"
)


def scores(split):
    rows = []
    for drive in drives(split):
        tables, truth, row = read_drive(drive.files), read_truth(drive.truth), {"drive": drive.name}
        for method, forward_only in [(m, False) for m in METHODS] + [(m, True) for m in METHODS[1:]]:
            track = solve_track(*tables, method, forward_only=forward_only)
            row[method + " forward" * forward_only] = gsdc_score_m(track_errors(track, truth))
        rows.append(row)
    mean = np.exp(np.log(pd.DataFrame(rows).set_index("drive")).mean())
    show(f"GSDC scores in metres, {split} split", [*rows, {"drive": "geometric mean", **mean}])


def warm_seconds(files):
    logging.disable(logging.WARNING)
    find_track(files, "robust")
    return best_seconds(find_track, files, "robust")


def rtklib_command(drive, folder):
    """The command that writes `rtklib.pos` in the folder, and the uncompressed files there that it reads."""
    files = [folder / path.stem for path in drive.files]
    for plain, packed in zip(files, drive.files, strict=True):
        plain.write_bytes(read_bytes(packed))
    (folder / "options").write_text(RTKLIB_OPTIONS)
    return ["rnx2rtkp", "-k", folder / "options", "-o", folder / "rtklib.pos", *files], files


def against_rtklib(drive, folder):
    """Both programs read the same uncompressed files."""
    command, files = rtklib_command(drive, folder)
    rtklib_s = best_seconds(subprocess.run, command, check=True, capture_output=True)
    ours_s, peak_mb = in_new_process(warm_seconds, files)
    command = [sys.executable, "-m", "gnssjax", "position", *files, "--method", "robust", "-o", folder / "track.csv"]
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    first_s, again_s = (timed(subprocess.run, command, check=True, capture_output=True, env=env)[1] for _ in range(2))
    return {
        "drive": drive.name,
        "epochs": len(pd.read_csv(folder / "track.csv")),
        "rnx2rtkp_s": rtklib_s,
        "robust_s": ours_s,
        "ratio": rtklib_s / ours_s,
        "peak_mb": peak_mb,
        "first_command_s": first_s,
        "command_s": again_s,
    }


def against_gnss_lib_py(drive):
    """Both start from corrected ranges, and from no position."""
    table, fixes = read_drive(drive.files)
    columns = (table[POSITION].to_numpy(), table["corrected_range_m"].to_numpy(), nominal_sigmas(table)[0])
    ours_s = best_seconds(solve_position, table["epoch"].to_numpy(), len(fixes), *columns, table["clock_group"])
    peer_s = gnss_lib_py_wls(table)[1]
    return {"drive": drive.name, "gnss_lib_py_s": peer_s, "wls_s": ours_s, "ratio": peer_s / ours_s}


def speed():
    urban = [drive for drive in drives("test") + drives("train") if drive.name in URBAN]
    with tempfile.TemporaryDirectory() as folder:
        show("Files to a robust track", [against_rtklib(drive, Path(folder)) for drive in urban])
    if peer_is_installed():
        show("Corrected ranges to a wls track", [against_gnss_lib_py(drive) for drive in urban])
    else:
        print("Set GNSSJAX_PEER_PYTHON to a Python that has gnss_lib_py, to compare wls with it.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    match sys.argv[1:]:
        case ["scores", *split]:
            scores(*split or ["test"])
        case ["speed"] | []:
            speed()
        case _:
            sys.exit(__doc__)
