"""JupyterHub's PBSSpawner, which runs as root and reaches the commands through sudo."""

import json

import pytest

from local import HOME


@pytest.fixture
def hub(cluster):
    cluster.install_commands()
    cluster.use("batchspawner")
    return cluster.python("jupyter_spawner.py", user="root")


def server(cluster, body):
    return [str(cluster.write("server", f"#!/bin/sh\ncd {cluster.folder}\n{body}\n"))]


@pytest.mark.parametrize(("queue", "host"), [("", ""), ("workq", "hpc"), ("", "hpc")])
def test_a_server_starts_with_the_hubs_variables_and_is_stopped(cluster, hub, queue, host):
    command = server(cluster, f"env -0 >env; {cluster.until('go')}")
    awkward = {"AWKWARD": json.dumps({"a, b": 'it\'s "so"\\', "c=d": [1, 2]}), "EMPTY": ""}
    sent = {key: value for key, value in hub("spawner.get_env()").items() if key.startswith("JUPYTERHUB_")}
    started = hub(f"start(cmd={command}, environment={awkward}, req_queue={queue!r}, req_host={host!r})")
    ((name, job),) = cluster.jobs().items()
    assert started == [job["exec_host"].split("/")[0], 8888]
    assert (hub("spawner.job_id"), job["job_state"], job["Job_Owner"].split("@")[0]) == (name, "R", "alice")

    cluster.await_file("go.waits")
    received = dict(item.split("=", 1) for item in cluster.read("env").split("\0")[:-1])
    assert "," in sent["JUPYTERHUB_OAUTH_ACCESS_SCOPES"]
    del sent["JUPYTERHUB_SERVICE_URL"]  # The start changes it.
    assert (sent | awkward).items() <= received.items()
    assert hub("run(spawner.poll())") is None

    hub("run(spawner.stop())")
    assert cluster.exit_status(name) == 271
    assert hub("run(spawner.poll())") == 1


def test_a_server_that_dies_is_seen_to_be_gone(cluster, hub):
    hub(f"start(cmd={server(cluster, cluster.until('go') + '; echo broken >&2; exit 3')})")
    job = hub("spawner.job_id")
    cluster.write("go", "")
    assert cluster.exit_status(job) == 3
    assert hub("run(spawner.poll())") == 1
    assert (HOME / ".jupyterhub.pbs.err").read_text() == "broken\n"


def test_a_refusal_reaches_the_hub(cluster, hub):
    assert "Unknown queue" in hub("start(req_queue='nowhere')")
    assert cluster.jobs() == {}
