"""The ways in which Intel MPI's launcher reaches the other nodes of a job."""

import pytest

# With mpiprocs=2, the nodes are lines 0, 2 and 4 of the node file.
REQUEST = "-l select=3:ncpus=2:mpiprocs=2 -l place=scatter"


def output(cluster, script):
    cluster.write("proxy", '#!/bin/sh\necho "$PBS_NODENUM $*"\nexit 7\n')
    prelude = f"cd {cluster.folder}; proxy=$PWD/proxy; last=$(tail -1 $PBS_NODEFILE)\n"
    job = cluster.submit(f"qsub {REQUEST} -j oe -o out", prelude + script)
    cluster.wait(job)
    return cluster.read("out").splitlines()


def test_it_detects_pbs_and_reads_the_node_file(cluster):
    environment, *nodes = output(cluster, "echo $PBS_ENVIRONMENT; cat $PBS_NODEFILE")
    assert environment == "PBS_BATCH"
    assert nodes[::2] == nodes[1::2]
    assert sorted(nodes[::2]) == ["node01", "node02", "node03"]


def test_the_bootstrap_that_a_job_is_given(cluster):
    call = '$I_MPI_HYDRA_BOOTSTRAP_EXEC $last "\\"$proxy\\"" --upstream-port 1; echo $? $I_MPI_HYDRA_BOOTSTRAP'
    assert output(cluster, call) == ["4 --upstream-port 1", "7 rsh"]


def test_the_bootstrap_pbs(cluster):
    assert output(cluster, "pbsdsh -n 2 -- $proxy --upstream-port 1")[0] == "2 --upstream-port 1"


@pytest.mark.parametrize("host", ["$last", "$last.example.org", "-n $last"])
def test_the_bootstrap_rsh_with_pbs_tmrsh(cluster, host):
    assert output(cluster, f"pbs_tmrsh {host} $proxy --upstream-port 1; echo $?") == ["4 --upstream-port 1", "7"]


def test_a_sister_starts_further_nodes(cluster):
    assert output(cluster, "pbs_tmrsh $(sed -n 3p $PBS_NODEFILE) pbs_tmrsh $last $proxy on") == ["4 on"]
