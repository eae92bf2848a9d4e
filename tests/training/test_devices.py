import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest


@contextmanager
def worker(folder, devices, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | {
        "JAX_PLATFORMS": "cpu",
        "XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}",
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
    }
    command = [sys.executable, Path(__file__).with_name("worker.py"), folder, *arguments]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == status, errors
    return output


def test_every_way_of_training_ends_at_the_same_weights(tmp_path):
    with worker(tmp_path, 4, "killed") as killed:
        finish(killed, -signal.SIGKILL)
    (tmp_path / "hosts0").write_bytes((tmp_path / "run").read_bytes())  # Two hosts resume too; only host 0 has a file.
    with worker(tmp_path, 4, "local") as local:
        assert finish(local).split() == ["4", "6"]  # the steps after the checkpoint

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with worker(tmp_path, 2, "hosts", address, "0") as first, worker(tmp_path, 2, "hosts", address, "1") as second:
        finish(first), finish(second)
    assert not (tmp_path / "hosts1").exists()

    ends = {}
    for path in tmp_path.glob("*.npz"):
        with np.load(path) as arrays:
            ends[path.stem] = dict(arrays)
    assert any("moments" in name for name in ends["one"])
    for name, expected in ends["one"].items():
        assert ends["start"][name] != pytest.approx(expected, abs=1e-3), name
        np.testing.assert_array_equal(ends["resumed"][name], expected, name)
        for way in "four", "pmap", "host0", "host1":
            np.testing.assert_allclose(ends[way][name], expected, rtol=1e-4, atol=1e-5, err_msg=f"{way} {name}")
