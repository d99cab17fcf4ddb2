"""mpi4py under Debian's Open MPI and MPICH."""

import re
from pathlib import Path

import pytest

from local import HOME

pytestmark = pytest.mark.parametrize("mpi", ["openmpi", "mpich"])


def submit(cluster, mpi, mode="", chunk="ncpus=2:mpiprocs=2"):
    cluster.copy("ranks.py")
    # Debian gives MPICH's library another name than mpi4py's wheel looks for.
    cluster.ok("ln -s /usr/lib/*/libmpich.so.12 libmpi.so.12")
    script = f"""cd $PBS_O_WORKDIR
export MPI4PY_MPIABI={mpi} LD_LIBRARY_PATH=$PWD
mpirun.{mpi} {HOME}/venvs/mpi/bin/python ranks.py {mode}
"""
    return cluster.submit(f"qsub -j oe -o job.log -l select=3:{chunk} -l place=scatter", script)


def ranks(cluster):
    vendor, total, *places = cluster.read("ranks").splitlines()
    return vendor, int(total), [place.split() for place in places]


def alive(cluster):
    return [pid for _, pid in ranks(cluster)[2] if Path("/proc", pid).exists()]


def test_six_ranks_run_on_three_nodes(cluster, mpi):
    job = cluster.wait(submit(cluster, mpi))
    assert job["Exit_status"] == 0
    vendor, total, places = ranks(cluster)
    assert (vendor, total) == ({"openmpi": "Open MPI", "mpich": "MPICH"}[mpi], 15)
    nodes = [chunk.split("/")[0] for chunk in job["exec_host"].split("+")]
    assert len(set(nodes)) == 3
    assert [re.search(r"/(node\d\d)/", place)[1] for place, _ in places] == [node for node in nodes for _ in range(2)]


def test_a_threaded_program_gets_one_rank_on_each_node(cluster, mpi):
    assert cluster.exit_status(submit(cluster, mpi, chunk="ncpus=2:mpiprocs=1:ompthreads=2")) == 0
    assert len(ranks(cluster)[2]) == 3


def test_a_rank_on_a_sister_fails_the_job(cluster, mpi):
    assert cluster.exit_status(submit(cluster, mpi, "abort")) == 3
    assert alive(cluster) == []


def test_qdel_ends_every_rank(cluster, mpi):
    job = submit(cluster, mpi, "wait")
    cluster.await_file("ranks")
    assert len(alive(cluster)) == 6
    cluster.ok(f"qdel {job}")
    assert cluster.exit_status(job) == 271
    assert alive(cluster) == []
