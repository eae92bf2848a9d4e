import pytest

from gnssjax.regression import fit
from gnssjax.simulate.study import synthetic_study


@pytest.fixture(scope="package")
def study():
    return synthetic_study(50_000, seed=1)


@pytest.fixture(scope="package")
def model(study):
    return fit(study, key=0)
