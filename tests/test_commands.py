"""What every command promises."""

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from gnssjax.cli import app
from gnssjax.exceptions import InputError
from tests.io.test_rinex_obs import log

OVERWRITING = [
    "errors in.csv -o in.csv",
    "errors log.obs --truth in.csv -o sub/../in.csv",
    "fit in.csv -o in.csv",
    "fit in.csv -o new --report in.csv",
    "fit log.obs --truth in.csv -o in.csv",
    "fit in.csv -o new --report new",
    "predict model in.csv -o in.csv",
    "predict in.csv log.obs -o in.csv",
    "export in.csv -o in.csv",
    "position log.obs --truth in.csv -o in.csv",
    "position log.obs --model in.csv -o in.csv",
    "train index.csv -o index.csv",
    "train index.csv -o in.csv",
    "train index.csv -o new --checkpoint log.obs",
    "survey log.obs --model in.csv -o in.csv",
    "survey other.obs -o log.obs",
    "train-survey log.obs -o log.obs",
]


@pytest.mark.parametrize("line", OVERWRITING)
def test_no_command_overwrites_an_input_or_a_recording(tmp_path, monkeypatch, line):
    files = {"log.obs": log(), "in.csv": "error_m\n1\n", "index.csv": "measurements,truth\nlog.obs,in.csv\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {})  # the commands set JAX's variables
    with pytest.raises(InputError, match="Choose another name"):
        CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.*")} == files


def test_the_demonstration_spares_a_users_own_track(tmp_path, monkeypatch):
    (tmp_path / "track.csv").write_text("mine")
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(InputError, match="Choose another folder"):
        CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_that_covers_every_command_with_inputs_and_outputs():
    assert {line.split()[0] for line in OVERWRITING} == set(get_command(app).commands) - {"demo", "info"}
