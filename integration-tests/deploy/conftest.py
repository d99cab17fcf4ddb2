from collections.abc import Iterator

import pytest
from cluster import Cluster, Outcome
from hosts import NAMES, Host, make_network


@pytest.fixture(scope="session")
def blank() -> Iterator[Cluster]:
    """Hosts that have booted. What they leave goes with the namespaces that `run` made."""
    make_network()
    cluster = Cluster({name: Host(name) for name in NAMES})
    try:
        for host in cluster.hosts.values():
            host.boot()
        for host in cluster.hosts.values():
            host.wait_until_up()
        yield cluster
        cluster.save_journals()
    finally:
        for host in cluster.hosts.values():
            host.kill()


@pytest.fixture(scope="session")
def first_run(blank: Cluster) -> Outcome:
    return blank.play("site.yml", "--verbose")


@pytest.fixture
def cluster(blank: Cluster, first_run: Outcome) -> Cluster:
    return blank
