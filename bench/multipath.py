"""GPS multipath RMS on four stations, against gnssmultipath.

"Same masks" gives gnssmultipath our slip limit and drops its short arcs. "Defaults" shares only the elevation mask:
its own limit then lets through slips of up to 1.3 m between the carriers.
"""

import contextlib
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.ndimage

from bench.common import data_folder, in_new_process, show
from gnssjax.gnss.cmc import MIN_ARC_EPOCHS
from gnssjax.io.files import read_bytes
from gnssjax.workflows.errors import error_table

STATIONS = {
    "ESBC": ("2020-06-25", "ESBC*", "GRG*"),
    "WTZZ": ("2020-06-25", "WTZZ*", "GRG*"),
    "KIRU": ("2024-03-30", "KIRU*", "KIR0*"),
    "ALGO": ("2019-01-25", "OBS*", "NAV*"),
}


SLIP_LIMIT_MPS = 0.14 / 0.647 / 30  # ours at 30 s, as the rate of the L1 ionosphere that gnssmultipath takes


def their_rms_m(observations, orbits, masks_deg, same_masks):
    """The RMS of gnssmultipath's estimates, by signal and mask. Its own figure counts masked rows as zeros."""
    quiet = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(quiet),
        contextlib.redirect_stderr(quiet),
        warnings.catch_warnings(action="ignore"),
    ):
        from gnssmultipath import GNSS_MultipathAnalysis

        log, orbit = Path(folder, "log.rnx"), Path(folder, "orbit.sp3" if "SP3" in orbits.name else "orbit.rnx")
        log.write_bytes(read_bytes(observations))
        orbit.write_bytes(read_bytes(orbits))
        result = GNSS_MultipathAnalysis(
            str(log),
            **{"sp3NavFilename_1" if orbit.suffix == ".sp3" else "broadcastNav1": str(orbit)},
            desiredGNSSsystems=["G"],
            cutoff_elevation_angle=0,
            ionLimit=SLIP_LIMIT_MPS if same_masks else None,
            outputDir=folder,
            plotEstimates=False,
            plot_polarplot=False,
            include_SNR=False,
            save_results_as_pickle=False,
            write_results_to_csv=False,
        )["GPS"]
    found = {}
    for signal in ("1C", "2W"):
        estimates = result[f"Band_{signal[0]}"][f"C{signal}"]
        all_m = estimates["multipath_range1"]
        run = scipy.ndimage.label(np.isfinite(all_m), [[0, 1, 0]] * 3)[0]
        long = np.bincount(run.ravel())[run] >= MIN_ARC_EPOCHS * same_masks
        for mask in masks_deg:
            error_m = all_m[long & (estimates["sat_elevation_angles"] >= mask)]
            found[signal, mask] = np.sqrt(np.nanmean(error_m[error_m != 0] ** 2))
    return found


def compare(folder, station, masks_deg=(0, 10, 20), same_masks=True):
    day, *patterns = STATIONS[station]
    files = [next((folder / "stations" / day).glob(pattern)) for pattern in patterns]
    errors = error_table(files, signals=["G1C", "G2W"])
    theirs, _ = in_new_process(their_rms_m, *files, masks_deg, same_masks)  # it closes the streams of every logger
    rows = []
    for (signal, mask), theirs_m in theirs.items():
        error_m = errors["error_m"][(errors["signal"] == signal) & (errors["elevation_deg"] >= mask)]
        ours_m = np.sqrt(np.mean(error_m**2))
        rows.append(
            {"station": station, "signal": signal, "mask": mask, "ours_m": ours_m, "gnssmultipath_m": theirs_m}
            | {"difference %": 100 * (ours_m / theirs_m - 1)}
        )
    return rows


if __name__ == "__main__":
    for title, same in {"Same masks": True, "Defaults": False}.items():
        show(title, [row for station in STATIONS for row in compare(data_folder(), station, same_masks=same)])
