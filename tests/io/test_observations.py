"""The readers on real recordings. `python -m bench.reading_values` covers the large files too."""

import numpy as np
import pandas as pd
import pytest

from bench.reading_values import compare, observation_files, read_with_georinex
from gnssjax.exceptions import InputError
from gnssjax.gnss.channels import infer_channels
from gnssjax.io.detect import kind_of
from gnssjax.io.observations import read_observations


@pytest.mark.usefixtures("needs_pyrtklib")
def test_values_equal_an_independent_readers(data):
    paths = [path for path in observation_files(data / "formats") if not path.name.startswith("hubu")]
    assert len(paths) > 20
    for path in [*paths, data / "drives/train/hongkong-tst-2021/xiaomi.mi8.obs.gz"]:
        found = compare(path)
        assert found["values"] and not found["different"], path


def test_every_signal_equals_georinexs(data):
    """RTKLIB keeps three signals a satellite; this covers the rest, and that we find no more than there is."""
    path = data / "formats/rinex/ACOR00ESP_R_20213550000_01D_30S_MO.crx"
    ours = read_observations(path)[["pseudorange_m", "carrier_cycles", "doppler_hz", "cn0_dbhz"]]
    assert compare(path, read_with_georinex) == {"against": "georinex", "values": ours.count().sum(), "different": 0}


def test_the_damaged_file_is_refused_by_name(data):
    with pytest.raises(InputError, match=r"hubu00DEU.*is damaged"):
        read_observations(next(data.glob("formats/rinex/hubu*")))


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("formats/rinex/*.[0-9][0-9][oOdD]*", "rinex_observations"),
        ("formats/rinex/*.[0-9][0-9][ng]*", "navigation"),
        ("formats/rinex/*N.rnx*", "navigation"),
        ("stations/*/*.[sS][pP]3*", "sp3"),
        ("formats/*/*[lL]og.txt", "gnss_logger"),
        ("formats/*/*derived*", "gsdc_derived"),
        ("formats/*/device_gnss.csv", "gsdc_device"),
        ("formats/*/*truth*", "table"),
    ],
)
def test_kinds(data, pattern, kind):
    assert {kind_of(path) for path in data.glob(pattern)} == {kind}


def test_inferred_glonass_channels_equal_the_headers(data):
    table = read_observations(next(data.glob("stations/*/KIRU*")))
    divided = table["satellite"].str.startswith("R") & table["signal"].isin(["1C", "1P", "2C", "2P"])
    blanked = table.assign(frequency_hz=table["frequency_hz"].mask(divided))
    pd.testing.assert_frame_equal(infer_channels(blanked), table)


def test_reversed_doppler_is_put_right(data, caplog):
    track = read_observations(next(data.glob("stations/2019-01-25/OBS*"))).query("signal == '1C'")
    step = track.groupby("satellite", observed=True)["carrier_cycles"].diff()
    assert np.nanmedian(step / 30 / track["doppler_hz"]) == pytest.approx(-1, abs=0.01)
    assert "doppler_hz runs against" in caplog.text


def test_a_derived_table_and_its_log_are_one_receiver(data):
    derived, log = (data / "formats/gsdc-2021" / name for name in ("Pixel4_derived.csv", "Pixel4_GnssLog.txt"))
    assert read_observations([log, derived]).equals(read_observations(derived))


def test_unnamed_receivers_on_one_car_are_refused(data):
    with pytest.raises(InputError, match="one receiver at a time"):
        read_observations(data.glob("drives/train/hongkong-tst-2021/ublox.m8t.G[CR].*"))


def test_info(data, cli):
    names = ("wsra0010.21o", "hubu00DEU_R_20230931500_01H_30S_MO.crx", "brdc2420.18n.gz")
    done = cli(
        "info", *(data / "formats/rinex" / name for name in names), next(data.glob("formats/*/*SP3*")), fails=True
    )
    for words in ("WSRA", "17 epochs, every 30 s", "GLONASS", "RINEX navigation", "2018-08-", "SP3 orbits"):
        assert words in done.stdout
    assert "hubu00DEU" in done.stderr
