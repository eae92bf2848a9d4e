"""Every code block of the README and the docs runs on simulated files, and every link leads somewhere."""

import gzip
import json
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import hatanaka
import numpy as np
import pytest

import gnssjax
from gnssjax import io, simulate
from gnssjax.gnss import join_orbits, satellite_states
from gnssjax.gnss.time import seconds_to_datetime
from gnssjax.simulate.receivers import RECEIVERS
from tests.io import test_phone_logs as phone

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$|(?<=\n\n)((?:    [^\n]*\n)+)", re.MULTILINE | re.DOTALL)
# Installing, testing and benchmarks; and several hosts, which tests/training runs on this one.
NOT_RUN = re.compile(r"\bpip |\bgit |\bvenv\b|\bpytest\b|\.ci/run|python -m bench|^cd |^export |--coordinator")
NOT_CODE = ("β | τ²", "files ──")  # how a formula and a diagram begin
TRAINING = re.compile(r"^gnssjax train [^#]*")  # in full it would take many minutes
START_S = 1_388_145_600.0  # 2024-01-01 12:00
RUN = """
import json, subprocess, sys
names = {"__name__": "__main__"}
for language, code in json.load(sys.stdin):
    print("Running", code, file=sys.stderr, flush=True)
    exec(code, names) if language == "python" else subprocess.run(["bash", "-ec", code], check=True)
"""


def blocks(text):
    """The language and code of each block that can be run."""
    found = []
    for language, fenced, indented in BLOCK.findall(text):
        code = fenced or textwrap.dedent(indented)
        if language == "python":
            found.append((language, code))
        elif language in ("", "sh", "bash", "console") and not code.startswith(NOT_CODE):
            lines = code.replace("\\\n", " ").splitlines()
            lines = [line[2:] for line in lines if line.startswith("$ ")] or lines
            lines = [TRAINING.sub(r"\g<0> --steps 6 ", line) for line in lines]
            found += [("sh", line) for line in lines if line.strip() and not NOT_RUN.search(line)]
    return found


def sp3(orbits):
    names, lines = sorted(set(orbits.ephemerides["satellite"])), ["#dP2024  1  1", "%c M  cc GPS"]
    for time_s in START_S + 300 * np.arange(-6, 12):
        lines.append(f"*  {seconds_to_datetime(time_s).item():%Y %m %d %H %M}  0.00000000")
        states = satellite_states(orbits, names, np.full(len(names), time_s)).states
        rows = np.nan_to_num(np.column_stack([states.position_m / 1e3, states.clock_m / 299.792458]))
        lines += [f"P{name}" + "".join(f"{x:14.6f}" for x in row) for name, row in zip(names, rows, strict=True)]
    return "\n".join([*lines, "EOF\n"])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with a simulated file for each name that the examples use."""
    folder = tmp_path_factory.mktemp("files")
    receiver = replace(RECEIVERS["survey"], signals=("G1C", "G2W", "E1C", "E5Q"))
    site = simulate.simulate_site(seed=0, receiver=receiver, duration_s=7200, start_s=START_S + 30 * 86_400)
    drives = [
        simulate.simulate_drive(
            seed=n, receiver=simulate.Receiver(("G1C", "E1C")), duration_s=100, start_s=START_S + n * 86_400
        )
        for n in range(3)
    ]
    written = [simulate.write_recording(drive, folder / "drives", f"drive{n}") for n, drive in enumerate(drives)]
    index = "measurements,orbits,truth\n" + "".join(",".join(path.name for path in row) + "\n" for row in written)
    station = simulate.write_recording(site, folder / "good", "station")
    io.write_navigation(join_orbits([drives[0].orbits, site.orbits]), folder / "brdc.nav")
    errors = gnssjax.workflows.error_table(station[:2], signals=["G1C"]).to_csv(index=False).encode()
    log, orbits = station.observations.read_bytes(), (folder / "brdc.nav").read_bytes()
    contents = {
        "station.obs site.obs roof.obs new.obs wsra0010.21o": log,
        "station.crx.gz site.crx.gz roof/roof.crx.gz ESBC00DNK_R_20201770000_01D_30S_MO.crx.gz": hatanaka.rnx2crx(log),
        "rover.obs drive.obs": written[0].observations.read_bytes(),
        "rover.nav station.nav drive.nav orbits.nav brdc.rnx orbits.rnx.gz": orbits,
        "BRDC00IGS_R_20240010000_01D_MN.rnx.gz": orbits,
        "final.sp3 roof/final.sp3": sp3(drives[0].orbits).encode(),
        "truth.csv": written[0].truth.read_bytes(),
        "errors.csv rows.csv": errors,
        "gnss_log.txt": phone.log([phone.record(epoch) for epoch in range(3)]),
        "drives/index.csv": index.encode(),
    }
    (folder / "roof").mkdir()
    for names, content in contents.items():
        for name in names.split():
            (folder / name).write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
    return folder


def test_every_style_of_block_is_found():
    text = "A\n\n    gnssjax a\n    pip install .\n\n```console\n$ gnssjax b\nits output\n```\n"
    text += "```python\nif x:\n\n    y\n```\n"
    assert blocks(text) == [("sh", "gnssjax a"), ("sh", "gnssjax b"), ("python", "if x:\n\n    y\n")]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page.read_text("utf-8"))], ids=lambda p: p.stem)
def test_examples_run(page, files, tmp_path, environment):
    """In order, in one folder and one Python session for the page."""
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    code = json.dumps(blocks(page.read_text("utf-8")))
    done = subprocess.run(
        [sys.executable, "-c", RUN], input=code, cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
