import subprocess
import sys

import numpy as np
import pandas as pd

import gnssjax


def test_fit_and_predict_a_spreadsheets_table(cli, study, tmp_path):
    table, saved, output = tmp_path / "errors.csv", tmp_path / "m.model", tmp_path / "out.csv"
    rows = study[:2000].assign(scale="kept").rename(columns={"cn0_dbhz": "CN0_dBHz"})
    rows.loc[0, "error_m"] = np.nan
    rows.to_csv(table, sep=";", decimal=",", index=False)
    assert "Left out 1 rows: a missing value" in cli("fit", table, "--covariate", "cn0_dbhz", "-o", saved).stdout
    cli("predict", saved, table, "-o", output, "--level", "0.9")
    written = pd.read_csv(output)
    np.testing.assert_allclose(written["scale_high"], gnssjax.load(saved).predict(study[:2000], 0.9)["scale_high"])
    assert (written["scale_input"] == "kept").all()
    cli("export", saved, "-o", tmp_path / "m.json")
    assert "cn0_dbhz" in (tmp_path / "m.json").read_text()

    assert "also an input" in cli("predict", saved, table, "-o", table, fails=True).stderr
    assert "not a gnssjax model" in cli("predict", table, saved, "-o", output, fails=True).stderr
    assert "error_m" in cli("fit", table, "--response", "residual", "-o", saved, fails=True).stderr


def test_fit_a_drive_against_truth(cli, data, tmp_path):
    drive = data / "drives/train/hongkong-tst-2021"
    files = [drive / "ublox.m8t.GC.obs.gz", *drive.glob("hksc*")]
    done = cli("fit", *files, "--truth", drive / "truth.csv.gz", "-o", tmp_path / "m")
    assert "student_t model of error_m given cn0_dbhz, window_consistency_m" in done.stdout
    assert {"G1C", "C2I"} <= set(gnssjax.load(tmp_path / "m").surfaces)


def test_help_and_predictions_do_not_import_jax(model, tmp_path):
    model.save(tmp_path / "m")
    code = (
        "import sys, gnssjax.cli; assert 'pandas' not in sys.modules; import pandas;"
        "gnssjax.load(sys.argv[1]).predict(pandas.DataFrame({'cn0_dbhz': [45], 'window_consistency_m': 0.4}));"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "m"], check=True)
