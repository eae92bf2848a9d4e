import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings."""
    if not os.environ.get("GNSSJAX_DATA"):
        pytest.skip("set GNSSJAX_DATA to the folder of recordings")
    return Path(os.environ["GNSSJAX_DATA"]).resolve()


@pytest.fixture(scope="session")
def needs_pyrtklib():
    if sys.version_info >= (3, 14):
        pytest.skip("pyrtklib has no build for this Python")


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """Variables for child processes: this Python's programs come first, and compilations are shared."""
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("compiled")),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return cache | os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}


@pytest.fixture(scope="session")
def cli(environment):
    """Runs the program in a new process, and checks its exit status and that it prints no traceback."""

    def run(*arguments, fails=False):
        command = [sys.executable, "-m", "gnssjax", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert "Traceback" not in done.stderr, done.stderr
        assert bool(done.returncode) == fails, done.stderr
        return done

    return run
