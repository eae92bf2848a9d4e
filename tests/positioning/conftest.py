import pytest

from gnssjax.gnss.measurements import measure
from gnssjax.simulate.recording import simulate_drive


@pytest.fixture(scope="module")
def drive():
    """One shape for the classical and the learned methods, so that they share compilations."""
    return simulate_drive(seed=1, city="suburb", duration_s=240)


@pytest.fixture(scope="module")
def tables(drive):
    return measure(drive.observations, drive.orbits)
