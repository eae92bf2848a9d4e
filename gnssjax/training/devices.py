"""The devices and hosts that share each batch."""

import logging
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gnssjax.exceptions import InputError

AXIS = "batch"


def join_hosts(coordinator: str, hosts: int, host: int) -> None:
    """Make every host's devices visible. Each host calls this first, with the `address:port` that host 0 listens on."""
    address, _, port = coordinator.rpartition(":")
    if not address or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise InputError(f"The coordinator {coordinator!r} is not an address and a port. Write it as ADDRESS:PORT.")
    if not 0 <= host < hosts:
        raise InputError(f"There is no host {host} among {hosts}. Number the hosts from 0.")
    # By default JAX would listen on every interface, and look for a cluster to take other settings from.
    jax.distributed.initialize(
        coordinator, hosts, host, coordinator_bind_address=coordinator, cluster_detection_method="deactivate"
    )


def batch_mesh(batch_size: int, devices: Sequence[Any] | None = None) -> Mesh:
    """As many of the devices, by default all visible ones, as can share a batch equally."""
    devices = list(devices or jax.devices())
    count = max(n for n in range(1, len(devices) + 1) if batch_size % n == 0)
    if count < len(devices):
        problem = f"{len(devices)} devices cannot share a batch of {batch_size} equally"
        if len({device.process_index for device in devices}) > 1:
            raise InputError(f"{problem}. Make the batch size a multiple of {len(devices)}.")
        logging.getLogger(__name__).warning(f"{problem}, so training uses {count}.")
    return Mesh(np.array(devices[:count]), (AXIS,))


def replicate(tree: Any, mesh: Mesh) -> Any:
    """A copy on each device of arrays that every host has."""
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(everywhere, np.asarray(x)), tree)


def to_host(tree: Any) -> Any:
    """NumPy copies of replicated arrays."""
    return jax.tree.map(lambda x: np.array(x.addressable_data(0) if isinstance(x, jax.Array) else x), tree)
