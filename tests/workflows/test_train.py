import pandas as pd
import pytest

import gnssjax
from gnssjax.exceptions import InputError
from gnssjax.simulate.recording import simulate_drive, write_recording
from gnssjax.workflows.drives import Recording, list_recordings
from gnssjax.workflows.train import choose_validation


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(("separator", "newline"), [(",", "\n"), (";", "\r\n")])
def test_lists_an_index(tmp_path, separator, newline):
    touch(tmp_path, "my log.obs", "a.nav", "b.sp3", "x/t.csv")
    rows = ["Split,Name,Measurements,Orbits,Truth", "Train,7,my log.obs,a.nav b.sp3,x\\t.csv", "test,8,gone,,x/t.csv"]
    index = tmp_path / "index.csv"
    index.write_bytes(newline.join(rows).replace(",", separator).encode("utf-8-sig"))
    files = [tmp_path / name for name in ("my log.obs", "a.nav", "b.sp3")]
    assert list_recordings(index) == [Recording("7", files, tmp_path / "x/t.csv")]
    with pytest.raises(InputError, match="gone, which is not there"):
        list_recordings(index, "test")
    with pytest.raises(InputError, match="Train, test"):
        list_recordings(index, "other")
    index.write_text(rows[0] + "\n")
    with pytest.raises(InputError, match="lists no recording"):
        list_recordings(index)


def test_lists_a_gsdc_folder(tmp_path):
    with pytest.raises(InputError, match="no ground_truth"):
        list_recordings(tmp_path)
    touch(tmp_path / "train/a/P4", "P4_derived.csv", "P4_GnssLog.txt", "ground_truth.csv")
    touch(tmp_path / "train/b/P5", "device_gnss.csv", "device_imu.csv", "ground_truth.csv")
    touch(tmp_path / "test/c/P5", "device_gnss.csv", "ground_truth.csv")
    found = {one.name: [file.name for file in one.files] for one in list_recordings(tmp_path)}
    assert found == {"a/P4": ["P4_derived.csv"], "b/P5": ["device_gnss.csv"]}
    assert [one.name for one in list_recordings(tmp_path, "test")] == ["c/P5"]


def test_validation_takes_whole_drives():
    names, spans_s = ["a1", "b1", "a2", "b2", "a3"], [(0, 100), (200, 300), (10, 20), (210, 310), (50, 60)]
    assert choose_validation(names, spans_s).tolist() == [False, True, False, True, False]
    assert choose_validation(names, spans_s, ["*3"]).tolist() == [True, False, True, False, True]
    assert not choose_validation(names[:1], spans_s[:1]).any()
    with pytest.raises(InputError, match="No recording matches 'c'"):
        choose_validation(names, spans_s, ["c"])


def test_train_then_position(cli, tmp_path):
    (tmp_path / "drive").mkdir()
    log, orbits, truth = write_recording(simulate_drive(seed=0, duration_s=100), tmp_path / "drive")
    index, model, track = (tmp_path / name for name in ("index.csv", "sage.model", "track.csv"))
    index.write_text(f"measurements,orbits,truth\n{log},{orbits},{truth}\n")
    assert "no architecture" in cli("train", index, "--architecture", "gcn", "-o", model, fails=True).stderr
    assert "--width is for the paper" in cli("train", index, "--width", 8, "-o", model, fails=True).stderr
    done = cli(
        "train",
        index,
        "--architecture",
        "graphsage",
        "--steps",
        60,
        "--width",
        16,
        "--layers",
        1,
        "--batch-size",
        4,
        "-o",
        model,
    )
    assert "Step 60 of 60" in done.stderr
    assert gnssjax.load(model).record["best_step"] == 60
    assert not list(tmp_path.glob("*.checkpoint"))
    scores = [
        float(cli("position", log, orbits, "--truth", truth, "-o", track, *options).stdout.split()[-2])
        for options in (["--method", "wls"], ["--model", model])
    ]
    assert scores[1] < scores[0]
    assert len(pd.read_csv(track)) == 100
