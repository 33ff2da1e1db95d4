"""A Ray cluster on this machine, for the tests and the benchmark of fleets."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

# Ray reads these as it is imported. They keep it on loopback, and from reporting its use.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# By default its workers yield to every other process, which would starve them beside a build.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
os.environ["RAY_AUTH_MODE"] = "token"
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


class LocalCluster:
    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster
        self.address: str = cluster.address

    def add_node(self, cpus: int = 1, host: str | None = None) -> Any:
        """`host` is what the node's records call it."""
        with mock.patch.dict(os.environ, {"HONE_HOST": host} if host else {}):
            return self._cluster.add_node(num_cpus=cpus, object_store_memory=100 << 20)

    def remove(self, node: Any) -> None:
        self._cluster.remove_node(node)

    def kill(self, node: Any) -> None:
        self._cluster.remove_node(node, allow_graceful=False)


@contextmanager
def local_cluster() -> Iterator[LocalCluster]:
    """Its head offers no CPUs, so that any node which tunes can be killed."""
    from ray.cluster_utils import Cluster

    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        # A head that finds no such file asks the cloud providers' metadata servers where it runs.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}\n")
        head = {
            "num_cpus": 0,
            "include_dashboard": False,
            "object_store_memory": 100 << 20,
        }
        with mock.patch.dict(os.environ, {"HOME": folder, "RAY_TMPDIR": folder}):
            cluster: Any = Cluster(initialize_head=True, head_node_args=head)
        try:
            yield LocalCluster(cluster)
        finally:
            cluster.shutdown()
