import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings."""
    if not os.environ.get("GNSSJAX_DATA"):
        pytest.skip("set GNSSJAX_DATA to the folder of recordings")
    return Path(os.environ["GNSSJAX_DATA"]).resolve()


@pytest.fixture(scope="session")
def cli(tmp_path_factory):
    """Runs the program in a new process, and checks its exit status and that it prints no traceback."""
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("compiled"))}

    def run(*arguments, fails=False):
        command = [sys.executable, "-m", "gnssjax", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        assert "Traceback" not in done.stderr, done.stderr
        assert bool(done.returncode) == fails, done.stderr
        return done

    return run
