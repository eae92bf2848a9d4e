"""The wheel holds every file of the package, and the demonstration runs from it in another folder."""

import html
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import matplotlib.image
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def test_the_wheel_has_every_template_setting_and_weight(unpacked):
    ours, shipped = ({p.relative_to(root) for p in root.glob("gnssjax/**/*.*")} for root in (ROOT, unpacked))
    ours = {path for path in ours if path.suffix != ".pyc" and not path.name.startswith(".")}
    assert {".html", ".css", ".json", ".safetensors", ".pyi"} <= {path.suffix for path in ours}
    assert ours <= shipped


@pytest.mark.slow
def test_the_demonstration_runs_from_the_wheel(unpacked, environment, tmp_path):
    def run(*arguments, folder=tmp_path):
        env = environment | {"PYTHONPATH": str(unpacked)}
        done = subprocess.run([sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    assert run("-c", "import gnssjax; print(gnssjax.__file__)").startswith(str(unpacked))
    said, folder = run("-m", "gnssjax", "demo"), tmp_path / "gnssjax-demo"
    assert "Field looks like a good site" in said and "trouble with satellites in the north" in said
    best_m, baseline_m = map(float, re.findall(r"scores ([\d.]+) m", said))
    assert best_m < baseline_m / 2
    assert float(re.search(r"cover the truth at ([\d.]+)%", said)[1]) > 95
    assert matplotlib.image.imread(folder / "surfaces.png").std() > 0.05
    page = (folder / "demo.html").read_text("utf-8")
    assert "These data are simulated" in page
    commands = re.findall(r"<p>(gnssjax .*?)</p>", page)
    assert len(commands) == 3
    for command in commands:
        run("-m", *html.unescape(command).split(), folder=folder)
