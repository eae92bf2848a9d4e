"""Every RINEX observation file in the data folder, value by value against pyrtklib or georinex."""

import io
import re
import sys
import tempfile
import warnings
from pathlib import Path

import georinex
import lazy_loader
import numpy as np
import pandas as pd

from bench.common import data_folder, show
from gnssjax.exceptions import InputError
from gnssjax.gnss.time import GPS_EPOCH, UNIX_AT_GPS_EPOCH_S
from gnssjax.io.detect import kind_of
from gnssjax.io.files import read_bytes
from gnssjax.io.rinex_obs import read_rinex_observations

rtk = lazy_loader.load("pyrtklib")  # Tests import this file, and Python 3.14 has no build of it.

# RTKLIB keeps Doppler as float32, and signal strength in thousandths.
TOLERANCES = {"pseudorange_m": 1e-6, "carrier_cycles": 1e-6, "doppler_hz": 1e-3, "strength": 1e-3, "loss_of_lock": 0}


def observation_files(folder):
    return [path for path in sorted(folder.rglob("*")) if path.is_file() and kind_of(path) == "rinex_observations"]


def read_with_rtklib(path):
    observations = rtk.obs_t()
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "file.obs")
        # RTKLIB takes records of repaired slips (flag 6) for observations: mark them as comments (flag 4).
        plain.write_bytes(re.sub(rb"(?m)^(.{15,21}\.\d{7}  )6", rb"\g<1>4", read_bytes(path)))
        rtk.readrnx(str(plain), 1, "", observations, rtk.nav_t(), rtk.sta_t())
    rows = []
    for index in range(observations.n):
        record = observations.data[index]
        time_s = record.time.time - UNIX_AT_GPS_EPOCH_S + record.time.sec
        fields = (record.code, record.P, record.L, record.D, record.SNR, record.LLI)
        rows += [(time_s, record.sat, *(field[slot] for field in fields)) for slot in range(rtk.NFREQ)]
    rtk.freeobs(observations)
    table = pd.DataFrame(rows, columns=["gps_time_s", "satellite", "signal", *TOLERANCES])
    table = table[table[list(TOLERANCES)[:4]].any(axis=1)]
    names = {rtk.satid2no(f"{system}{n:02d}"): f"{system}{n:02d}" for system in "GRECJIS" for n in range(1, 100)}
    return table.assign(
        satellite=table["satellite"].map(names),
        signal=table["signal"].map({code: rtk.code2obs(int(code)) for code in table["signal"].unique()}),
        strength=table["strength"] / 1000,
    )


def read_with_georinex(path):
    with warnings.catch_warnings(action="ignore"):
        wide = georinex.load(io.StringIO(read_bytes(path).decode("latin-1")), fast=False).to_dataframe()
    long = wide.stack().dropna().rename_axis(["time", "satellite", "type"]).reset_index(name="value")
    kinds = {"pseudorange_m": "CP", "carrier_cycles": "L", "doppler_hz": "D", "strength": "S"}
    return long.assign(
        gps_time_s=(long["time"] - GPS_EPOCH).dt.total_seconds(),
        signal=long["type"].str[1:],
        **{name: long["value"].where(long["type"].str[0].isin(list(kind)), 0) for name, kind in kinds.items()},
    )


def compare(path, read=None):
    """The other reader's name, how many values it finds in a file, and how many of them we lack or read differently."""
    ours = read_rinex_observations(path)
    old, repeats = ours.attrs["rinex_version"] < 3, bool(ours.attrs["left_out"])
    # pyrtklib has three slots a satellite, and in RINEX 2 writes past them where Galileo has more bands.
    read = read or (read_with_georinex if old and ours["signal"].isin(["6X", "8X"]).any() else read_with_rtklib)
    theirs = read(path).reset_index(drop=True).rename_axis("row").reset_index()
    ours = ours.assign(strength=ours.get("signal_strength", ours["cn0_dbhz"]), loss_of_lock=ours["loss_of_lock"] & 3)
    if read is read_with_rtklib:
        ours["strength"] %= 65.536  # its 16 bits

    def keyed(table):
        satellite, signal = table["satellite"].astype(str), table["signal"].astype(str)
        signal = signal.mask(satellite.str.startswith("C") & (signal == "1I"), "2I")
        # RINEX 2 has bands, and each reader guesses the signals in its own way.
        signal = signal.str[:1] if old else signal
        return table.assign(satellite=satellite, signal=signal, gps_time_s=table["gps_time_s"].round(5))

    both = keyed(theirs).merge(keyed(ours), on=["gps_time_s", "satellite"], how="left", suffixes=("", "_ours"))
    same_signal = (both["signal"] == both["signal_ours"]) | (both["signal"] == "")  # RTKLIB names none without a code
    values = different = 0
    for name, tolerance in TOLERANCES.items():
        if name in theirs and not (repeats and name == "loss_of_lock"):  # we keep the flags of every repeat
            given = both[name if tolerance else "carrier_cycles"] != 0
            equal = same_signal & (np.abs(both[name] - both[f"{name}_ours"]) <= tolerance)
            equal = equal[given].groupby(both["row"]).any()
            values, different = values + len(equal), different + int((~equal).sum())
    return {"against": read.__name__.removeprefix("read_with_"), "values": values, "different": different}


def main():
    rows = []
    for path in observation_files(data_folder()):
        try:
            rows.append({"file": f"{path.parent.name}/{path.name}"} | compare(path))
        except InputError as error:
            print(f"Refused: {error}")
    show("Values against independent readers", rows)
    print(f"{len(rows)} files, {sum(row['values'] for row in rows):,} values")
    sys.exit(any(row["different"] or not row["values"] for row in rows))


if __name__ == "__main__":
    main()
