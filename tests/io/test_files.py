"""Files that are cut off or too large, and writes that fail."""

import bz2
import gzip
import os
import signal
import subprocess
import sys

import hatanaka
import pandas as pd
import pytest

from gnssjax.cli.common import check_outputs
from gnssjax.exceptions import InputError
from gnssjax.io import read_observations, read_table
from gnssjax.io.files import atomic_path
from tests.io.test_rinex_obs import epoch, log

LOG = log(range(40)).encode()
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's resource limits")


@pytest.fixture
def read(tmp_path):
    def read(content, reader=read_observations):
        (tmp_path / "log").write_bytes(content)
        return reader(tmp_path / "log")

    return read


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("stray", [b"", b"\n", b"\n\n\n", b"  \n", b"\x1a"])
def test_hatanaka_with_stray_last_lines_is_ordinary(read, caplog, stray, line_end):
    pd.testing.assert_frame_equal(read((hatanaka.rnx2crx(LOG) + stray).replace(b"\n", line_end)), read(LOG))
    assert not caplog.text


def test_hatanaka_may_end_in_a_satellite_with_no_values(read, caplog):
    plain = LOG + (epoch(40, 2) + "G05  20000045.000\nG12\n").encode()
    compact = hatanaka.rnx2crx(plain).rstrip(b" &\n") + b"\n\n"
    assert read(compact)["gps_time_s"].nunique() == 41
    assert not caplog.text


@pytest.mark.parametrize("pack", [gzip.compress, hatanaka.rnx2crx, lambda log: gzip.compress(hatanaka.rnx2crx(log))])
def test_a_compressed_log_that_is_cut_keeps_whole_epochs_and_says_so(read, caplog, pack):
    whole, packed = read(LOG), pack(LOG)
    for lost in range(1, 30, 4):
        caplog.clear()
        kept = read(packed[:-lost])
        assert "log: is cut off" in caplog.text
        assert len(kept) >= 8 and len(kept) % 4 == 0  # four rows an epoch
        pd.testing.assert_frame_equal(kept, whole[: len(kept)])
    assert len(read(packed[:-1])) >= len(whole) - 4


def test_damage_is_not_taken_for_a_cut(read):
    lines, packed = hatanaka.rnx2crx(LOG).splitlines(keepends=True), gzip.compress(LOG)
    for content in b"".join(lines[:7] + lines[11:]), b"".join(lines[:3]), packed[:-8] + bytes(8), packed[:12]:
        with pytest.raises(InputError, match="log: is damaged"):
            read(content)


def test_a_compressed_table_that_is_cut_is_refused(read):
    with pytest.raises(InputError, match="end early"):  # its last number could be a stump
        read(gzip.compress(b"error_m\n1.25\n2.75\n")[:-9], read_table)


@pytest.mark.parametrize("pack", [bytes, hatanaka.rnx2crx])
def test_old_mac_line_ends(read, pack):
    pd.testing.assert_frame_equal(read(pack(LOG).replace(b"\n", b"\r")), read(LOG))


def test_the_limit_holds_for_plain_hatanaka_and_parquet_files(read, monkeypatch):
    compact, parquet = hatanaka.rnx2crx(LOG), pd.DataFrame({"error_m": [0.0] * 10_000}).to_parquet()
    monkeypatch.setattr("gnssjax.io.files.MAX_BYTES", max(len(compact), len(parquet)))
    for content, reader in (LOG, read_observations), (compact, read_observations), (parquet, read_table):
        with pytest.raises(InputError, match=r"log: is over .* once decompressed"):
            read(content, reader)


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@on_linux
@pytest.mark.parametrize(("most_mb", "message"), [(64, "once decompressed"), (2048, "ran out of memory")])
def test_a_bomb_ends_in_a_message_under_a_cap_on_memory(tmp_path, most_mb, message):
    (tmp_path / "bomb").write_bytes(bz2.compress(LOG) + bz2.compress(b"\n" * 2**24) * 1000)  # 16 GB
    code = f"""
import re, resource, gnssjax.cli, gnssjax.io.files, gnssjax.workflows.info
gnssjax.io.files.MAX_BYTES = {most_mb} * 2**20
cap = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 + 128 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
gnssjax.cli.main()"""
    done = python(code, "info", tmp_path / "bomb")
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


@on_linux
def test_a_full_disk_leaves_every_kind_of_output_whole(tmp_path):
    names = ["t.csv", "t.csv.gz", "t.parquet", "t.gpx", "t.model"]
    for name in names:
        (tmp_path / name).write_text("earlier")
    code = """
import resource, sys, numpy, pandas, gnssjax
from gnssjax.io.model_file import ModelFile, write_model_file
values = numpy.random.default_rng(0).random((2000, 3))
track = pandas.DataFrame(values, columns=["gps_time_s", "lat_deg", "lon_deg"])
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
for path in sys.argv[1:]:
    try:
        if path.endswith("model"):
            write_model_file(ModelFile("test", {}, {"values": values}), path)
        else:
            gnssjax.io.write_track(track, path)
    except gnssjax.InputError as error:
        print(error)"""
    done = python(code, *(tmp_path / name for name in names))
    assert done.stdout.count("cannot be written") == len(names), done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(names, "earlier")


def test_ctrl_c_leaves_the_earlier_output_whole(tmp_path):
    (tmp_path / "out").write_text("earlier")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore the signal
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "out") as scratch:
        scratch.write_text("half of the")
        signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, handler)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@on_linux
def test_a_link_is_written_through_and_a_pipe_is_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    with atomic_path(tmp_path / "link") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_text() == "new"
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="cannot be written"):
        check_outputs([tmp_path / "pipe"], [])
