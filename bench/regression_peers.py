"""Log score and time against NGBoost and mgcv, on left-out synthetic and real errors.

mgcv runs in `Rscript`. NGBoost needs pandas 2, so it runs in the Python that GNSSJAX_PEER_PYTHON names.
Each peer gets the same rows and covariates. Its time is that of the fit alone, as ours is, once warm.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.common import best_seconds, data_folder, show
from bench.stations import station_errors
from gnssjax.regression import arc_folds, fit
from gnssjax.regression.fitting import default_covariates
from gnssjax.simulate.study import synthetic_study
from gnssjax.workflows.errors import error_table

# Each script reads train.csv and test.csv (y, a, b, fold), and prints its mean log score and its seconds.
NGBOOST = """
import time, pandas as pd
from ngboost import NGBRegressor, distns
train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
grow, stop = train[train.fold != 1], train[train.fold == 1]
began = time.perf_counter()
model = NGBRegressor(distns.T, n_estimators=1000, learning_rate=0.05, random_state=0, verbose=False)
x = lambda rows: rows[["a", "b"]].to_numpy()
model.fit(x(grow), grow.y.to_numpy(), x(stop), stop.y.to_numpy(), early_stopping_rounds=15)
seconds = time.perf_counter() - began
print(model.pred_dist(x(test), max_iter=model.best_val_loss_itr + 1).logpdf(test.y.to_numpy()).mean(), seconds)
"""
MGCV = """
suppressMessages(library(mgcv))
train <- read.csv("train.csv"); test <- read.csv("test.csv")
seconds <- system.time(model <- gam(list(y ~ te(a, b), ~ te(a, b), ~ 1, ~ te(a, b)), family = shash, data = train))
p <- predict(model, test, type = "response")
z <- (test$y - p[, 1]) / exp(p[, 2] + p[, 4]); w <- exp(p[, 4]) * asinh(z) - p[, 3]
score <- dnorm(sinh(w), log = TRUE) + log(cosh(w)) - log1p(z^2) / 2 - p[, 2]
cat(mean(score), seconds[["elapsed"]])
"""


def cases():
    data = data_folder()
    drive = data / "drives/train/hongkong-tst-2021"
    yield "synthetic study", synthetic_study(30_000, seed=0)
    for name, table in (
        ("ESBC", station_errors(data, "ESBC with orbits")),
        ("Hong Kong F9P", error_table([*drive.glob("ublox.f9p*"), *drive.glob("hksc*")], drive / "truth.csv.gz")),
    ):
        yield f"{name}, GPS L1", table[table["satellite"].str.startswith("G") & (table["signal"] == "1C")]


def main():
    peers = {
        "NGBoost, t": [os.environ["GNSSJAX_PEER_PYTHON"], "-c", NGBOOST],
        "mgcv, shash": ["Rscript", "-e", MGCV],
    }
    rows = []
    for name, table in cases():
        a, b = default_covariates(table)
        table = table.dropna(subset=[a, b])
        table = table.assign(fold=arc_folds(table, 5, key=0))
        train, test = table[table["fold"] != 0], table[table["fold"] == 0]
        results = {
            f"gnssjax, {family}": (
                np.mean(fit(train, family=family, key=0).log_prob(test)),
                best_seconds(fit, train, family=family, key=0),
            )
            for family in ("student_t", "skew_t")
        }
        with tempfile.TemporaryDirectory() as folder:
            for file, part in (("train.csv", train), ("test.csv", test)):
                part[["error_m", a, b, "fold"]].to_csv(Path(folder, file), header=["y", "a", "b", "fold"], index=False)
            for peer, command in peers.items():
                printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
                results[peer] = tuple(map(float, printed.split()[-2:]))
        ours_s = results["gnssjax, student_t"][1]
        rows += [
            {"errors": name, "rows": len(train), "method": method, "log score": score, "s": s, "s / ours": s / ours_s}
            for method, (score, s) in results.items()
        ]
        print(f"{name} done", flush=True)
    show("Log score on a left-out fifth of the arcs", rows)


if __name__ == "__main__":
    main()
