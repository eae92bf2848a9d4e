"""gnss_lib_py's weighted least squares on our measurements. `python -m bench.wls_peer` compares it with ours.

gnss_lib_py needs pandas 2 and gnssjax pandas 3, so it runs in an environment of its own:

    python -m venv peer && peer/bin/pip install gnss-lib-py ngboost && export GNSSJAX_PEER_PYTHON=$PWD/peer/bin/python
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

VARIABLE = "GNSSJAX_PEER_PYTHON"


def peer_is_installed():
    return bool(os.environ.get(VARIABLE))


def gnss_lib_py_wls(measurements, repeats=1):
    """A table of `gps_time_s`, `x_m`, `y_m` and `z_m`, and the least seconds that `solve_wls` took, already warm.

    It gets corrected ranges, rotated satellite positions and our nominal weights. It estimates one clock an epoch.
    """
    import pandas as pd

    from gnssjax.gnss.measurements import nominal_sigmas

    table = measurements.dropna(subset="corrected_range_m")
    rows = {f"{axis}_sv_m": table[f"sat_{axis}_m"] for axis in "xyz"}
    rows |= {"gps_millis": table["gps_time_s"] * 1e3, "corr_pr_m": table["corrected_range_m"]}
    with tempfile.TemporaryDirectory() as folder:
        given, solved = Path(folder, "given.npz"), Path(folder, "solved.npz")
        np.savez(given, weights=nominal_sigmas(table)[0] ** -2, **rows)
        # -P keeps this folder's modules from shadowing the peer's imports.
        subprocess.run([os.environ[VARIABLE], "-P", __file__, given, solved, str(repeats)], check=True, cwd=folder)
        with np.load(solved) as result:
            fixes = pd.DataFrame(result["position_m"].T, columns=["x_m", "y_m", "z_m"])
            return fixes.assign(gps_time_s=table["gps_time_s"].unique()), float(result["seconds"])


def _in_the_peers_environment(given, solved, repeats):
    import gnss_lib_py as glp

    warnings.simplefilter("ignore", RuntimeWarning)  # one for every epoch with too few satellites
    rows, seconds = glp.NavData(), []
    for name, values in np.load(given).items():
        rows[name] = values
    for part in [rows.copy(cols=list(range(min(len(rows), 200))))] + [rows] * int(repeats):
        began = time.perf_counter()
        # Its default groups times to 0.1 s, which would merge the epochs of a faster log.
        fixes = glp.solve_wls(part, weight_type="weights", sv_rx_time=True, delta_t_decimals=2)
        seconds.append(time.perf_counter() - began)
    np.savez(solved, position_m=fixes[[f"{axis}_rx_wls_m" for axis in "xyz"]], seconds=min(seconds[1:]))


def main():
    from bench.common import best_seconds, data_folder, show
    from gnssjax.gnss.frames import length
    from gnssjax.gnss.measurements import nominal_sigmas
    from gnssjax.gnss.sky import POSITION
    from gnssjax.gnss.snapshot import solve_position
    from gnssjax.workflows.inputs import read_measurements

    if not peer_is_installed():
        sys.exit(__doc__)
    folder = data_folder() / "drives/train/beijing-street"
    table = read_measurements([folder / "rover.obs.gz", folder / "rover.nav.gz"]).dropna(subset="corrected_range_m")
    theirs, their_seconds = gnss_lib_py_wls(table)
    epoch = np.unique(table["epoch"], return_inverse=True)[1]
    given = epoch, len(theirs), table[POSITION].to_numpy(), table["corrected_range_m"].to_numpy()

    def ours():
        return solve_position(*given, nominal_sigmas(table)[0], robust=False).vector

    apart_m = np.nanmax(length(ours() - theirs[["x_m", "y_m", "z_m"]].to_numpy()))
    row = {"epochs": len(theirs), "gnss_lib_py_s": their_seconds, "gnssjax_s": best_seconds(ours), "apart_m": apart_m}
    show("Weighted least squares with one clock an epoch", [row])


if __name__ == "__main__":
    if sys.argv[1:]:
        _in_the_peers_environment(*sys.argv[1:])
    else:
        main()
