"""Run every benchmark in turn, each in a process of its own. Name some to run only those."""

import argparse
import os
import platform
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

from bench.common import data_folder, show

_PACKAGES = "gnssjax jax numpyro flax pandas pyarrow torch torch-geometric pyro-ppl pyrtklib georinex gnssmultipath"
_TRAINERS = ("pretrain_", "train_", "tune_")  # these rewrite the weights and settings that ship in the package
_MORE_RUNS = {
    "positioning": [["scores", "test"]],
    "learned": [["bounds"], ["faults"], ["cities"]],
    "learned_speed": [["memory"]],
}


def benchmarks():
    """Every script in this folder that measures something."""
    scripts = sorted(path for path in Path(__file__).parent.glob("[a-z]*.py") if "__main__" in path.read_text("utf-8"))
    return [path.stem for path in scripts if not path.stem.startswith(_TRAINERS)]


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(benchmarks())}")
    names = parser.parse_args().names or benchmarks()
    if unknown := set(names) - set(benchmarks()):
        parser.error(f"there is no benchmark {min(unknown)}; choose among {', '.join(benchmarks())}")
    data_folder()  # without it, stop before the first benchmark and not midway
    installed = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {installed.get(name, 'missing')}" for name in _PACKAGES.split()))
    rows = []
    for command in ([name, *more] for name in names for more in [[], *_MORE_RUNS.get(name, [])]):
        print(f"\n=== python -m bench.{' '.join(command)}", flush=True)
        began = time.perf_counter()
        failed = subprocess.run([sys.executable, "-m", f"bench.{command[0]}", *command[1:]]).returncode
        rows.append({"run": " ".join(command), "seconds": time.perf_counter() - began, "failed": bool(failed)})
    show("All runs", rows)
    sys.exit(any(row["failed"] for row in rows))


if __name__ == "__main__":
    main()
