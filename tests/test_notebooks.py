"""The notebooks run, and are stored without their outputs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
RUN = """
import sys, nbclient, nbformat
from jupyter_client import AsyncKernelManager
notebook = nbformat.read(sys.argv[1], 4)
nbformat.validate(notebook)
manager = AsyncKernelManager(transport="tcp" if sys.platform == "win32" else "ipc")
manager.kernel_spec.argv[0] = sys.executable
nbclient.NotebookClient(notebook, manager, timeout=900).execute(cleanup_kc=True)
nbformat.write(notebook, "run.ipynb")
"""


def outputs(path):
    return [output for cell in json.loads(path.read_text("utf-8"))["cells"] for output in cell.get("outputs", [])]


@each_notebook
def test_outputs_are_stripped(path):
    assert not outputs(path)


@pytest.mark.slow
@each_notebook
def test_it_runs(path, tmp_path, environment):
    done = subprocess.run([sys.executable, "-c", RUN, path], cwd=tmp_path, env=environment, capture_output=True)
    assert not done.returncode, done.stderr.decode()[-4000:]
    pictures = ["image/png" in output.get("data", {}) for output in outputs(tmp_path / "run.ipynb")]
    assert pictures and any(pictures) == (path.stem != "multi_device")
