"""One cluster's life, in order. Each test leaves it whole, but for the last."""

import os
import re
import subprocess

import pytest
from cluster import ANSIBLE, ENVIRONMENT, Outcome, derive_package, program_digest
from hosts import WORK, run, served, wait_for

SERVERS = ("qorum_heads", "qorum_witness")
EVERYONE = (*SERVERS, "qorum_nodes")


def test_the_playbooks_pass_lint():
    done = subprocess.run(
        ["ansible-lint", "--strict"],
        cwd=ANSIBLE,
        env=ENVIRONMENT | {"ANSIBLE_HOME": "/run/lint"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("group", "names", "words"),
    [
        ("qorum_witness", [], "Two servers cannot tell a dead peer from a cut cable"),
        ("qorum_nodes", ["node1", "head2"], "head2.example.org: a host runs one daemon"),
    ],
    ids=["no witness", "two roles"],
)
def test_a_bad_inventory_is_refused(blank, monkeypatch, group, names, words):
    monkeypatch.setitem(blank.groups, group, names)
    outcome = blank.attempt("site.yml")
    assert outcome.status != 0 and outcome.says(words), outcome.text
    assert not outcome.changed


def test_nothing_is_founded_while_a_server_is_unseen(blank):
    outcome = blank.attempt("site.yml", "--limit", "head1.example.org")
    assert outcome.status != 0 and outcome.says("No head is serving"), outcome.text
    assert not (blank.hosts["head1"].root / "var/lib/qorum/tls").exists()


def test_one_playbook_makes_a_cluster_that_can_fail_over(cluster, first_run):
    status = cluster.status()
    assert (status["server"], status["can_fail_over"], status["trouble"]) == ("hpc", True, [])
    roles = {member["name"]: member["role"] for member in status["members"]}
    assert roles == {"head1": "head", "head2": "head", "login": "witness"}
    assert {name: node["state"] for name, node in cluster.nodes().items()} == {"node1": "free", "node2": "free"}
    assert first_run.says("ordinary users can log in to the witness")
    assert not re.search(r"[\w-]{500}", first_run.text), "a token was printed"
    assert "qorum-trial" in cluster.login.sh("qstat -x")


def test_a_second_run_changes_nothing(cluster):
    assert not cluster.play("site.yml").changed


def test_a_user_submits_from_the_login_host_and_gets_the_output(cluster):
    job = cluster.submit(
        'echo "$USER $PBS_QUEUE $SITE $SCRATCHDIR"; touch made-by-job', "-l select=1:infiniband=true:scratch_local=1mb"
    )
    assert job.output() == f'ana short a "quoted" café /scratch/ana/job_{job.id}'
    assert not (cluster.login.root / "home/ana/made-by-job").exists(), "the home is shared"


def test_tools_find_what_pbs_installs(cluster):
    assert "short" in cluster.login.sh("/opt/pbs/bin/qstat -Q", "ana")
    assert cluster.login.sh(". /etc/pbs.conf; echo $PBS_EXEC $PBS_SERVER", "ana") == "/opt/pbs hpc"
    assert "qsub" in cluster.login.sh("zcat -f /usr/share/man/man1/qsub.1*", "ana")


def test_private_keys_stay_on_their_hosts(cluster):
    def holders(owner: str, name: str) -> set[str]:
        pem = (cluster.hosts[owner].root / "var/lib/qorum/tls" / name).read_text()
        # The first line is much the same in every key.
        line = pem.split("PRIVATE KEY-----\n")[1].splitlines()[1]
        search = f"grep -rlsF -D skip -e {line} /etc /home /root /run /tmp /var"
        return {host.name for host in cluster.hosts.values() if host.attempt("sh", stdin=search).stdout}

    for host in cluster.members(*EVERYONE):
        assert holders(host.name, "host.pem") == {host.name}
        assert "Permission denied" in host.attempt("cat /var/lib/qorum/tls/host.pem", "ana").stderr
    assert holders("head1", "ca.key") == {"head1", "head2"}


def test_a_job_outlives_its_mom(cluster):
    node, job = cluster.hosts["node1"], cluster.hold_a_job_on("node1")
    node.sh("systemctl stop qorum-mom")
    assert node.unit("qorum-mom", "MainPID") == "0"
    node.sh("systemctl start qorum-mom && systemctl daemon-reload && systemctl restart qorum-mom")
    assert job.release() == "released"


def test_changed_variables_reach_a_running_cluster(cluster):
    comment = 'it\'s "$HOME"; delete queue long # `id`, café'
    cluster.variables |= {
        "qorum_log": {"json": True},
        "qorum_viewer": {"listen": "127.0.0.1:15443"},
        "qorum_settings_server": {"comment": comment, "resources_max.walltime": "999:0:0", "default_chunk.mem": None},
        "qorum_settings_sched": {"fairshare_depth": 9},
        "qorum_trial_user": "ana",
        "qorum_trial_host": cluster.login.fqdn,
    }
    job = cluster.hold_a_job_on("node1")
    assert cluster.play("site.yml").changed == {host.name for host in cluster.members(*EVERYONE)}
    for host in cluster.members(*EVERYONE):
        process = host.unit(cluster.unit_of(host), "MainPID")
        assert host.sh(f"journalctl --output=cat _PID={process}").startswith("{"), "it has not read its file"
    assert "127.0.0.1:15443" in cluster.hosts["head2"].sh("ss -ltn")
    assert f"comment = {comment}\n" in cluster.login.sh("qmgr -c 'list server comment'") + "\n"
    printed = cluster.login.sh("qmgr -c 'print server; print sched'")
    assert "create queue long" in printed and "set server default_chunk.mem" not in printed
    assert "resources_max.walltime = 999:00:00" in printed and "fairshare_depth = 9" in printed
    assert job.release() == "released"


def test_a_bad_setting_never_replaces_the_file(cluster):
    file = cluster.hosts["node1"].root / "etc/qorum/qorum.toml"
    before = file.read_text()
    outcome = cluster.attempt("site.yml", "--limit", "node1.example.org", qorum_node={"ncpu": 2})
    assert outcome.status != 0 and outcome.says("unknown field `ncpu`"), outcome.text
    assert file.read_text() == before


def test_a_check_tells_what_would_change_and_leaves_it(cluster):
    assert cluster.play("site.yml", "--check", qorum_node={"ncpus": 1}).changed == {"node1", "node2"}
    assert "ncpus = 2" in (cluster.hosts["node1"].root / "etc/qorum/qorum.toml").read_text()


def test_a_trial_job_that_never_runs_fails_the_playbook_and_is_deleted(cluster):
    outcome = cluster.attempt(
        "add-node.yml", qorum_host="node1.example.org", qorum_trial_options=["-h"], qorum_trial_seconds=1
    )
    assert outcome.status != 0 and outcome.says("The trial job gave no output"), outcome.text
    assert cluster.login.sh("qstat") == ""
    assert not list((cluster.login.root / "home/ana").glob(".qorum-trial.*"))


def test_a_revoked_node_joins_again(cluster):
    cluster.hosts["head1"].sh("qorum revoke node2")
    assert cluster.hosts["node2"].attempt("timeout 2 qstat -B").returncode != 0
    cluster.play("site.yml", "--limit", "node2.example.org", qorum_rejoin=True)
    assert cluster.submit("uname -n", "-l select=1:vnode=node2").output() == "node2"


def test_a_backup_is_private_and_can_be_restored(cluster):
    cluster.play("backup.yml", qorum_backup_copy_dir=str(WORK / "backups"))
    [original] = (cluster.hosts["head1"].root / "var/backups/qorum").iterdir()
    [copy] = (WORK / "backups").glob("*/qorum.backup")
    assert [file.stat().st_mode & 0o777 for file in (original, copy)] == [0o600, 0o600]
    node = cluster.hosts["node2"]
    run("cp", copy, node.root / "root/backup")
    said = node.sh("qorum restore backup --config restored/qorum.toml --data-dir restored && rm -r backup restored")
    assert "Restored hpc" in said and "Other hosts keep their certificates" in said


def test_a_node_is_added_and_then_drained_and_removed(cluster, monkeypatch):
    spare = cluster.hosts["spare"]
    monkeypatch.setitem(cluster.groups, "qorum_nodes", ["node1", "node2", "spare"])
    assert "spare" in cluster.play("add-node.yml", qorum_host=spare.fqdn).changed
    assert cluster.nodes()["spare"]["resources_available"]["infiniband"] in (True, "True")

    job = cluster.hold_a_job_on("spare")
    removal, log = cluster.start("remove-node.yml", qorum_host=spare.fqdn)
    wait_for("it to wait for the job", lambda: Outcome(0, log.read_text()).says("RETRYING"))
    assert "offline" in cluster.nodes()["spare"]["state"]
    assert job.release() == "released"
    assert removal.wait(300) == 0, log.read_text()
    assert set(cluster.nodes()) == {"node1", "node2"}
    assert "spare" in cluster.status()["revoked"]
    assert [spare.unit("qorum-mom", key) for key in ("MainPID", "UnitFileState")] == ["0", "disabled"]

    cluster.play("add-node.yml", qorum_host=spare.fqdn)
    assert cluster.nodes()["spare"]["state"] == "free"
    spare.kill()
    cluster.play("remove-node.yml", qorum_host=spare.fqdn)
    assert set(cluster.nodes()) == {"node1", "node2"}
    spare.reinstall()


def test_a_head_is_not_removed_as_a_node_or_moved_to_another_port(cluster):
    head = cluster.hosts["head1"]
    cluster.attempt("remove-node.yml", "--limit", head.fqdn, qorum_host=head.fqdn)
    assert (head.root / "var/lib/qorum/tls/ca.key").exists()
    outcome = cluster.attempt("site.yml", "--limit", head.fqdn, qorum_address=f"{head.fqdn}:15999")
    assert outcome.status != 0 and outcome.says("port cannot change"), outcome.text
    assert not outcome.changed and cluster.status()["can_fail_over"]


def test_a_living_head_is_not_replaced(cluster):
    outcome = cluster.attempt("replace-head.yml", qorum_dead="head2")
    assert outcome.status != 0 and outcome.says("head2 is not a dead server"), outcome.text
    assert cluster.status()["can_fail_over"]


def test_work_goes_on_when_the_master_dies_and_it_is_replaced(cluster):
    cluster.hosts["head1"].sh("qorum handover head1")
    job = cluster.hold_a_job_on("node1")
    cluster.hosts["head1"].kill()
    assert cluster.submit("echo after").output() == "after"
    wait_for("head1 to be down", lambda: cluster.states()["head1"] == "down")

    cluster.groups["qorum_heads"] = ["spare", "head2"]
    cluster.play("replace-head.yml", qorum_dead="head1")
    status = cluster.status()
    assert set(cluster.states()) == {"spare", "head2", "login"}
    assert status["can_fail_over"] and "head1" in status["revoked"]
    cluster.hosts["head2"].sh("qorum handover spare")
    assert job.release() == "released"


def test_a_reinstalled_first_head_joins_and_founds_nothing(cluster):
    job = cluster.submit("echo kept")
    first = cluster.members("qorum_heads")[0]
    assert job.output() == "kept"
    first.reinstall()
    # And a login host with a daemon of its own.
    front = cluster.hosts["head1" if first.name == "spare" else "spare"]
    front.reinstall()
    cluster.groups["qorum_login"].append(front.name)
    changed = cluster.play("site.yml", f"--limit={first.fqdn},{front.fqdn}").changed
    assert changed == {first.name, front.name}
    assert cluster.status()["can_fail_over"]
    assert job.id in first.sh(f"qstat -x {job.id}")
    assert front.unit("qorum-login", "ActiveState") == "active"
    front.sh("qsub -W block=true -j oe -o out", "ana", "echo from the front")
    assert front.sh("cat out", "ana") == "from the front"


def test_an_upgrade_goes_host_by_host_under_a_running_job(cluster):
    old = cluster.variables["qorum_deb"]
    new = os.environ["QORUM_TEST_NEXT_PACKAGE"] or derive_package(old, "next", "+next")
    digest = program_digest(new)
    assert digest != program_digest(old)
    job, leader = cluster.hold_a_job_on("node1"), cluster.status()["leader"]
    # As if an earlier run had been cut off between installing and restarting.
    run("cp", new, cluster.hosts["node2"].root / "root/next.deb")
    cluster.hosts["node2"].sh("dpkg --install next.deb")

    cluster.variables["qorum_deb"] = new
    cluster.play("upgrade.yml")
    started = {}
    for host in cluster.members(*EVERYONE, "qorum_login"):
        unit = cluster.unit_of(host)
        assert host.programs(unit) == {digest}, host.name
        started[host.name] = int(host.unit(unit, "ExecMainStartTimestampMonotonic"))
    order = sorted(started, key=started.__getitem__)
    assert set(order[:3]) == {host.name for host in cluster.members(*SERVERS)} and order[2] == leader
    assert job.release() == "released"
    assert cluster.submit("echo new").output() == "new"


def test_another_build_of_the_same_version_is_downloaded_and_installed_once(cluster):
    node = cluster.hosts["node1"]
    rebuilt = derive_package(cluster.variables["qorum_deb"], "rebuilt", "")
    with served(rebuilt) as url:
        variables = {"qorum_deb": url, "qorum_deb_checksum": "sha256:" + run("sha256sum", rebuilt).split()[0]}
        assert cluster.play("upgrade.yml", "--limit", node.fqdn, **variables).changed == {"node1"}
        assert node.programs("qorum-mom") == {program_digest(rebuilt)}
        assert not cluster.play("upgrade.yml", "--limit", node.fqdn, **variables).changed


def test_removing_the_package_keeps_the_data(cluster):
    head = cluster.hosts["head2"]
    member = next(member["id"] for member in cluster.status()["members"] if member["name"] == "head2")
    head.sh("dpkg --remove qorum")
    assert not (head.root / "usr/bin/qorum").exists()
    wait_for("head2 to be down", lambda: cluster.states()["head2"] == "down")
    for kept in ("etc/qorum/qorum.toml", "var/lib/qorum/tls/ca.key", "var/lib/qorum/server"):
        assert (head.root / kept).exists()

    cluster.play("site.yml", "--limit", head.fqdn)
    wait_for("head2 to be back", lambda: cluster.status()["can_fail_over"])
    assert member in [member["id"] for member in cluster.status()["members"]]


def test_nothing_is_founded_while_a_node_remembers_a_cluster(cluster):
    for server in cluster.members(*SERVERS):
        server.reinstall()
    outcome = cluster.attempt("site.yml")
    assert outcome.status != 0 and outcome.says("No head is serving"), outcome.text
    assert not any((server.root / "var/lib/qorum/tls").exists() for server in cluster.members(*SERVERS))
