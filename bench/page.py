"""Time and peak memory of the diagnostics page, each case in a new process that has just fitted the model."""

import os
import tempfile
from pathlib import Path

from bench.common import data_folder, in_new_process, show, timed
from gnssjax.simulate.study import synthetic_study


def independent():
    return synthetic_study(seed=0)


def correlated():
    return synthetic_study(seed=0, arc_rows=300, correlation=0.9)


def station():
    from gnssjax.workflows.errors import error_table

    names = ("ESBC00DNK_R_20201770000_01D_30S_MO.crx.gz", "MOJN00DNK_R_20201770000_01D_MN.rnx.gz")
    return error_table([data_folder() / "stations/2020-06-25" / name for name in names])


def run(make_table):
    from gnssjax import report
    from gnssjax.regression import fit

    table = make_table()
    model = fit(table, key=0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "page.html"
        seconds = timed(lambda: report.regression_page(model, table, path, key=0))[1]  # with Matplotlib's import
        size = path.stat().st_size
    return {"rows": len(table), "signals": len(model.surfaces), "page_s": seconds, "file_mb": size / 2**20}


def main():
    rows = []
    for case in [independent, correlated, *([station] if os.environ.get("GNSSJAX_DATA") else [])]:
        result, peak_mb = in_new_process(run, case)
        rows.append({"case": case.__name__, **result, "peak_mb_with_fit": peak_mb})
    show("The diagnostics page", rows)


if __name__ == "__main__":
    main()
