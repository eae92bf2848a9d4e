from functools import reduce
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pymap3d
import pytest

from gnssjax.exceptions import InputError
from gnssjax.gnss.residuals import true_positions
from gnssjax.io.tracks import write_track
from gnssjax.io.truth import read_truth

# 2021-01-03 00:00:18 GPS time, which is midnight UTC.
MIDNIGHT_S = 2139 * 604_800 + 18
POINT = (MIDNIGHT_S, -0.5, -70.25, 12.5)
TRACK = pd.DataFrame(
    {"gps_time_s": MIDNIGHT_S + np.array([0.4426, 1, 2]), "lat_deg": [-0.5, np.nan, 1], "lon_deg": 8.0, "height_m": 3.0}
)


def read_text(tmp_path, text):
    (tmp_path / "truth").write_bytes(text.encode())
    return read_truth(tmp_path / "truth")


def sentence(body):
    return f"${body}*{reduce(int.__xor__, body.encode()):02X}\r\n"


def test_native_files_match_their_conversions(data):
    pairs = [
        (native, converted)
        for converted in sorted(data.glob("drives/*/*/truth.csv.gz"))
        for native in converted.parent.iterdir()
        if native.name.startswith(("ground", "rtk.", "UrbanNav"))
    ]
    assert len(pairs) >= 18
    for native, converted in pairs:
        ours, expected = read_truth(native), pd.read_csv(converted)
        assert ours.shape == expected.shape, native
        assert ((ours - expected).abs().max() <= [1e-6, 1e-9, 1e-9, 6e-4]).all(), native
        pd.testing.assert_frame_equal(read_truth(converted), expected)


def test_gsdc_2022_is_in_utc_and_may_lack_heights(data):
    assert read_truth(data / "formats/gsdc-2022/ground_truth.csv")["gps_time_s"][0] == 1303770943.999
    assert read_truth(data / "formats/gsdc-2022/alt_nan_ground_truth.csv")["height_m"].isna().all()


@pytest.mark.parametrize(
    "text",
    [
        "% x\n%  GPST   latitude(deg) longitude(deg) height(m) Q\n2021/01/03 00:00:18.000  -0.5 -70.25 12.5 1\n",
        "%  UTC ,latitude(deg),longitude(deg),height(m),Q\n2021/01/03 00:00:00.000,-0.5,-70.25,12.5,1\n",
        "%  JST  latitude(d'\") longitude(d'\") height(m)\n2021/01/03 09:00:00.0  -0 30 00.0 -70 15 00.0 12.5 1\n",
        "%  GPST x-ecef(m) y-ecef(m) z-ecef(m)\n2139 18.000 {} {} {} 1\n".format(*pymap3d.geodetic2ecef(*POINT[1:])),
        "\ufeff2139,18,-0.5,-70.25,12.5\r\n\r\n",
        "Van 2\n2139;18,0;-0,5;-70,25;12,5\n",
        f"Van 2\nLon Deg;Lat Deg;GPS time s;Height m\n-70,25;-0,5;{MIDNIGHT_S};12,5\n",
        sentence("GNRMC,235959.00,A,0030.0,S,07015.0,W,0,0,020121,,,D")
        + sentence("GNGGA,235959.00,0030.0,S,07015.0,W,5,9,1,20.5,M,-8.0,M,,")
        + sentence("GNGGA,000000.00,0030.0,S,07015.0,W,4,9,1,20.5,M,-8.0,M,,")
        + sentence("GNGGA,000001.00,0030.0,S,07015.0,W,4,9,1,20.5,M,-8.0,M,,").replace("0030", "0031"),
    ],
)
def test_one_point_in_every_format(tmp_path, text):
    np.testing.assert_allclose(read_text(tmp_path, text), [POINT], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,lat,lon\n1,2,3\n", "no column gps_time_s"),
        ("gps_time_s,lat_deg,lon_deg\n1300000000,114,22\n", "lat_deg is 114"),
        ("gps_time_s,lat_deg,lon_deg\n46701,22,114\n", "seconds since 1980"),
        ("2139,18,1,2,3\n2139,19,x,2,3\n", "line 2"),
        (sentence("GNGGA,000000.00,0030.0,S,07015.0,W,4,9,1,20.5,M,-8.0,M,,"), "RMC"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)


def test_rtklib_epochs_that_are_not_fixed_are_no_truth(tmp_path, caplog):
    def solution(*qualities):
        rows = [f"2139 {18 + second}.0 -0.5 -70.25 {second} {quality} 9\n" for second, quality in enumerate(qualities)]
        return read_text(tmp_path, "%  GPST latitude(deg) longitude(deg) height(m) Q ns\n" + "".join(rows))

    truth = solution(5, 1, 2, 1)
    assert list(truth["height_m"]) == [1, 3] and truth.attrs["left_out"] == {"not an RTK fixed solution": 2}
    assert not caplog.text
    assert len(solution(2, 6, 5)) == 3 and "no RTK fixed epoch" in caplog.text
    fixes = pd.DataFrame({"gps_time_s": [MIDNIGHT_S], "x_m": 0.0, "y_m": 0.0, "z_m": 0.0, "clock_m": 0.0})
    with pytest.raises(InputError, match="only one RTK fixed"):  # one row would pass for a fixed site
        true_positions(fixes, solution(2, 1, 2))


def test_gpx(tmp_path):
    write_track(TRACK, tmp_path / "track.gpx")
    points = ElementTree.parse(tmp_path / "track.gpx").findall(".//{http://www.topografix.com/GPX/1/1}trkpt")
    assert [float(point.get("lat")) for point in points] == [-0.5, 1]
    assert [child.text for child in points[1]] == ["3.000", "2021-01-03T00:00:02.000Z"]


def test_kaggle_submission_and_csv(tmp_path):
    write_track(TRACK, tmp_path / "submission.csv", trip_id="drive/pixel4")
    assert (tmp_path / "submission.csv").read_text().split() == [
        "tripId,UnixTimeMillis,LatitudeDegrees,LongitudeDegrees",
        "drive/pixel4,1609632000442,-0.5,8",
        "drive/pixel4,1609632002000,1,8",
    ]
    write_track(TRACK, tmp_path / "track.csv")
    np.testing.assert_array_equal(read_truth(tmp_path / "track.csv"), TRACK.dropna())
