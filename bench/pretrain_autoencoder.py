"""Train the auto-encoder that ships in the package again, and print the figures of its model card."""

import logging

from bench.autoencoder import OPEN_SKY, station_files
from bench.common import show
from gnssjax.autoencoder.pretrained import PATH
from gnssjax.io.detect import ORBIT_KINDS, kind_of
from gnssjax.workflows.pretraining import pretrain_autoencoder


def main():
    logging.getLogger("gnssjax").setLevel(logging.ERROR)
    logs = [path for name in OPEN_SKY for path in station_files(name) if kind_of(path) not in ORBIT_KINDS]
    model = pretrain_autoencoder(logs, key=0)
    model.save(PATH)
    show(
        "Error of each station under a model of the others",
        {"station": model.stations, "error": model.calibration.group_errors},
    )
    print(f"Pairs: {model.observables}\nWrote {PATH}, {PATH.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
