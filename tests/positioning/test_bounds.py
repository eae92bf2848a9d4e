import numpy as np
import pandas as pd
import pytest

from gnssjax.exceptions import InputError
from gnssjax.positioning import pieces
from gnssjax.positioning.bounds import bound_columns, calibrate, calibrate_outages, check_levels


def draw(seed, count=20_000):
    """Gaussian errors of known size: three times the filter's sigma, and a floor that follows the first sign."""
    rng = np.random.default_rng(seed)
    signs, sigma_m = rng.normal(size=(count, 2)), rng.lognormal(-1, 1, count)
    true_m = np.hypot(3 * sigma_m, np.exp(0.6 * signs[:, 0]))
    return sigma_m[:, None, None] ** 2 * np.eye(3), signs, true_m[:, None] * rng.normal(size=(count, 3)), true_m


@pytest.fixture(scope="module")
def calibration():
    *errors, true_m = draw(0)
    return calibrate(*errors, np.ones(len(true_m)))


@pytest.mark.parametrize(("level", "name"), [(0.6, "bound60_m"), (0.95, "bound95_m"), (0.99, "bound99_m")])
def test_bounds_of_new_errors_match_rayleighs_quantiles(calibration, level, name):
    covariance_m2, signs, error_m, true_m = draw(1)
    columns = bound_columns(calibration, covariance_m2, signs, [level])
    assert np.mean(np.hypot(*error_m.T[:2]) <= columns[name]) == pytest.approx(level, abs=0.012)
    assert np.median(np.abs(np.log(columns[name] / (true_m * np.sqrt(-2 * np.log(1 - level)))))) < 0.06
    for axis in ("east", "up"):
        assert np.median(columns[f"cov_{axis}_{axis}_m2"] / true_m**2) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("level", [95, 1.0, 0.1, np.nan])
def test_impossible_levels_are_refused(level):
    with pytest.raises(InputError, match="no bound of level"):
        check_levels([level])


@pytest.mark.parametrize("forward_only", [False, True])
def test_pieces_keep_every_epoch_once(forward_only):
    rng = np.random.default_rng(0)
    for count in [1, 768, 769, 2048, 2049, 3328, 3329, 4096, 4097, *rng.integers(1, 40_000, 20)]:
        epoch = np.cumsum(1 + (rng.random(count) < 0.01))
        first, begin, stop, end = np.array(list(pieces._spans(epoch, epoch[-1] + 3, forward_only))).T
        assert [*begin, epoch[-1] + 3] == [0, *stop]
        assert (np.searchsorted(epoch, end) - np.searchsorted(epoch, first) <= (2048 if len(first) > 1 else 4096)).all()
        assert (begin - first)[1:].min(initial=384) >= 384
        assert (stop == end).all() if forward_only else (end - stop)[:-1].min(initial=384) >= 384


def test_outages_are_filled_at_the_usual_step():
    time_s = np.r_[0:300:30, 420:600:30, 1e6].astype(float)
    table = pd.DataFrame({"gps_time_s": time_s, "epoch": range(len(time_s))})
    measurements, fixes = pieces.fill_outages(table, table[["gps_time_s"]])
    assert fixes["gps_time_s"][:20].tolist() == list(range(0, 600, 30))
    assert len(fixes) == 20 + 300
    assert fixes["gps_time_s"][measurements["epoch"]].tolist() == time_s.tolist()


def test_each_kind_of_outage_gets_the_gain_of_its_hardest_recording(calibration):
    covariance_m2, signs, _, true_m = draw(2)
    satellites, gain = np.resize([0, 2, 8], len(true_m)), np.resize([40, 10, 0], len(true_m))
    hard = np.arange(len(true_m)) % 4 == 0
    sigma_m = np.sqrt(true_m**2 + gain * np.where(hard, 1, 0.1) * covariance_m2[:, 0, 0])
    error_m = sigma_m[:, None] * np.random.default_rng(3).normal(size=(len(true_m), 3))
    fitted = calibrate_outages(calibration, covariance_m2, signs, error_m, satellites, hard.astype(int))
    np.testing.assert_allclose(fitted.outage, [40, 10], rtol=0.2)
    bound_m = bound_columns(fitted, covariance_m2, signs, satellites=satellites)["bound95_m"]
    covered = pd.Series(np.hypot(*error_m.T[:2]) <= bound_m)[hard].groupby(satellites[hard]).mean()
    np.testing.assert_allclose(covered, 0.95, atol=0.012)


def test_a_larger_share_widens_every_level_alike(calibration):
    covariance_m2, signs, error_m, _ = draw(0)
    wider = calibrate(covariance_m2, signs, error_m, np.ones(len(signs)), share=0.98)
    bound_m = bound_columns(wider, covariance_m2, signs)["bound95_m"]
    assert np.mean(np.hypot(*error_m.T[:2]) <= bound_m) == pytest.approx(0.98, abs=0.002)
    np.testing.assert_allclose(wider.radii, calibration.radii, rtol=0.02)
