import numpy as np
import pandas as pd
import pytest

from gnssjax import InputError
from gnssjax.autoencoder import FEATURES, detrend_cn0, join_stations, profile_of, sample_table
from gnssjax.autoencoder.contexts import draw_equally, equal_normalisation, split_contexts
from gnssjax.workflows.errors import error_table


def errors_of(signals, epochs=40):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([30.0 * np.arange(epochs), ["01", "02"], signals])
    time_s, number, name = (index.get_level_values(n) for n in range(3))
    table = pd.DataFrame({"gps_time_s": time_s, "satellite": name.str[0] + number, "signal": name.str[1:]})
    arc = table.groupby(["satellite", "signal"]).ngroup()
    return table.assign(arc=arc, error_m=rng.normal(size=len(table)), cn0_dbhz=rng.uniform(30, 50, len(table)))


def test_a_sample_holds_both_signals_of_its_satellite_and_epoch():
    errors = errors_of(["G1C", "G2W", "G5Q"]).drop(index=[2, 6]).sample(frac=1, random_state=0)
    samples, found = sample_table(errors, ["g1c", "5Q"]), errors.set_index(["gps_time_s", "satellite", "signal"])
    assert len(samples) == 78
    assert samples.attrs["left_out"] == {"only one of the two observables": 2}
    for row in samples.itertuples():
        first, second = (found.loc[row.gps_time_s, row.satellite, signal] for signal in ("1C", "5Q"))
        assert (row.cn0_1_dbhz, row.cmc_1_m) == (first.cn0_dbhz, first.error_m)
        assert (row.cn0_2_dbhz, row.cmc_2_m) == (second.cn0_dbhz, second.error_m)


@pytest.mark.parametrize(
    "held, chosen",
    [
        ("G1C G1W G2L G2W G5Q", "G1W G2W"),
        ("G1C G2X E1C E7Q", "G1C G2X"),
        ("G1C G5Q", "G1C G5Q"),
        ("G1C E1C E5Q", "E1C E5Q"),
    ],
)
def test_the_usual_pair(held, chosen):
    assert sample_table(errors_of(held.split())).attrs["observables"] == chosen.split()


@pytest.mark.parametrize(
    "change, observables, message",
    [
        (lambda t: t.assign(cn0_dbhz=np.nan, signal_strength=7.0), None, "not in dB-Hz"),
        (lambda t: t.assign(cn0_dbhz=7.0), None, "G1C is not in dB-Hz"),
        (lambda t: t.assign(cn0_dbhz=t.cn0_dbhz.where(t.signal == "1C", 240)), None, "G2W is not in dB-Hz"),
        (lambda t: t.assign(cn0_dbhz=np.nan), None, "no signal strength"),
        (lambda t: t.drop(columns="arc"), None, "no column arc"),
        (lambda t: t[t.signal == "1C"], None, "No usual pair"),
        (lambda t: pd.concat([t, t]), None, "one receiver at a time"),
        (lambda t: t, ["G1C", "G5Q"], "no G5Q. Choose from G1C, G2W"),
        (lambda t: t, ["G1C", "G1W"], "different bands"),
    ],
)
def test_refusals(change, observables, message):
    with pytest.raises(InputError, match=message):
        sample_table(change(errors_of(["G1C", "G2W"])), observables)


def test_detrending_matches_polyfit_and_passes_gaps():
    rng = np.random.default_rng(1)
    elevation, cn0 = rng.uniform(0, 90, 200), rng.normal(40, 3, 200)
    expected = cn0[1:] - np.polyval(np.polyfit(elevation[1:], cn0[1:], 2), elevation[1:])
    elevation[0] = np.nan
    np.testing.assert_allclose(detrend_cn0(cn0, elevation), [np.nan, *expected], atol=1e-9)
    assert np.isnan(detrend_cn0(cn0, elevation * np.nan)).all()


def test_stations_count_equally_whatever_their_length():
    rng = np.random.default_rng(2)
    short, long = rng.normal(0, 1, (10, 2)), rng.normal(50, 3, (1000, 2))
    balanced = np.vstack([np.tile(short, (100, 1)), long])
    np.testing.assert_allclose(equal_normalisation([short, long]), [balanced.mean(axis=0), balanced.std(axis=0)])
    drawn = draw_equally([short, long], 600, rng)
    assert np.sum(drawn[:, 0] < 20) == 300
    assert len(np.unique(drawn[:, 0])) == 310


def test_validation_takes_whole_arcs_of_every_station():
    arc = np.repeat(np.arange(20), 10)
    table = pd.DataFrame(dict.fromkeys(("arc", *FEATURES), arc))
    contexts = split_contexts(join_stations({"a": table, "b": table}), FEATURES, np.random.default_rng(0))
    assert list(contexts) == ["a", "b"]
    for context in contexts.values():
        assert len(context.validation) == 40
        assert not set(context.training[:, 0]) & set(context.validation[:, 0])


def test_the_profile_belongs_to_the_observables(data):
    errors = error_table(sorted((data / "stations/2020-08-17").glob("BRUX*")))
    assert profile_of(sample_table(errors)) == "EQ_CN0"
    assert profile_of(sample_table(errors, ["G1C", "G2W"])) == "DIF_CN0"
