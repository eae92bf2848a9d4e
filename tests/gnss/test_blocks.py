import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gnssjax.gnss import blocks
from gnssjax.gnss.cmc import code_minus_carrier
from gnssjax.gnss.consistency import window_consistency
from gnssjax.gnss.measurements import measure
from gnssjax.simulate.recording import simulate_drive, simulate_site


@pytest.fixture(scope="module")
def rough_log():
    """A drive with missing epochs, rows and pseudoranges, and with slips."""
    drive, rng = simulate_drive(seed=2, receiver="survey", duration_s=120), np.random.default_rng(0)
    table = drive.observations
    lost = table["gps_time_s"].isin(rng.choice(table["gps_time_s"].unique(), 25)) | (rng.random(len(table)) < 0.02)
    table = table.assign(
        pseudorange_m=table["pseudorange_m"].where(rng.random(len(table)) > 0.05),
        carrier_cycles=table["carrier_cycles"] + (rng.random(len(table)) < 0.02),
    )
    return table[~lost].reset_index(drop=True), drive.orbits


def everything(observations, orbits):
    table, fixes = measure(observations, orbits, min_elevation_deg=10)
    table["window_consistency_m"] = window_consistency(table, fixes)
    return table, fixes, code_minus_carrier(observations, min_arc_epochs=3, min_arc_s=0)


def test_results_do_not_depend_on_the_size_of_blocks(rough_log, monkeypatch):
    whole = everything(*rough_log)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", len(rough_log[0]) // 20)
    for found, expected in zip(everything(*rough_log), whole, strict=True):
        assert len(found) > 50 and found.attrs == expected.attrs
        pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-6)


def test_a_table_sorted_by_satellite_gives_the_same_errors(rough_log, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 500)
    keys = ["satellite", "signal", "gps_time_s"]
    found, expected = (
        code_minus_carrier(table, min_arc_epochs=3, min_arc_s=0).sort_values(keys)["error_m"]
        for table in (rough_log[0].sort_values(keys), rough_log[0])
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_work_arrays_are_smaller_than_the_measurements(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1000)
    site = simulate_site(seed=0, duration_s=10_800)
    table, fixes = measure(site.observations, site.orbits)
    tracemalloc.start()
    window_consistency(table, fixes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.memory_usage().sum()
