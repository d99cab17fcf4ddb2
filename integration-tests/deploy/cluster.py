"""The cluster under test: its inventory, its playbooks, and its user's jobs."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hosts import DOMAIN, SSH_OPTIONS, WORK, Host, run, wait_for

REPOSITORY = Path(__file__).resolve().parents[2]
ANSIBLE = REPOSITORY / "ansible"
LOGS = REPOSITORY / "target/deploy-logs"
ENVIRONMENT = {**os.environ, "ANSIBLE_HOME": str(WORK / "ansible"), "ANSIBLE_NOCOLOR": "1"}


@dataclass
class Outcome:
    status: int
    text: str

    @property
    def changed(self) -> set[str]:
        recap = re.findall(r"^([^.\s]+)\S* +: ok=\d+ +changed=(\d+)", self.text, re.MULTILINE)
        assert recap, self.text
        return {host for host, count in recap if count != "0"}

    def says(self, words: str) -> bool:
        return words in " ".join(self.text.split())


class Cluster:
    def __init__(self, hosts: dict[str, Host]) -> None:
        self.hosts = hosts
        self.login = hosts["login"]
        self.groups = {
            "qorum_heads": ["head1", "head2"],
            "qorum_witness": ["login"],
            "qorum_login": ["login"],
            "qorum_nodes": ["node1", "node2"],
        }
        # These override the example inventory's variables, which the tests use otherwise.
        self.variables: dict[str, Any] = {
            "qorum_deb": os.environ["QORUM_TEST_PACKAGE"],
            "qorum_node": {"ncpus": 2, "mem": "2gb", "environment": {"SITE": 'a "quoted" café'}},
            "qorum_wait_seconds": 60,
            "qorum_trial_seconds": 60,
        }
        self.runs = 0
        shutil.copytree(ANSIBLE / "inventory/group_vars", WORK / "inventory/group_vars")
        shutil.rmtree(LOGS, ignore_errors=True)
        LOGS.mkdir(parents=True)

    def members(self, *groups: str) -> list[Host]:
        return [self.hosts[name] for name in dict.fromkeys(name for it in groups for name in self.groups[it])]

    def unit_of(self, host: Host) -> str:
        if host in self.members("qorum_heads", "qorum_witness"):
            return "qorum-server"
        return "qorum-mom" if host in self.members("qorum_nodes") else "qorum-login"

    def start(self, playbook: str, *options: str, **variables: Any) -> tuple[subprocess.Popen[bytes], Path]:
        inventory: dict[str, Any] = {
            group: {"hosts": {f"{name}.{DOMAIN}": None for name in names}} for group, names in self.groups.items()
        }
        (WORK / "inventory/hosts.json").write_text(json.dumps(inventory))
        self.runs += 1
        log = LOGS / f"{self.runs:02}-{Path(playbook).stem}.log"
        argv = ["ansible-playbook", "--inventory", str(WORK / "inventory"), "--user", "root", playbook, *options]
        argv += ["--extra-vars", json.dumps(self.variables | variables)]
        environment = ENVIRONMENT | {"ANSIBLE_SSH_ARGS": " ".join(SSH_OPTIONS)}
        with log.open("w") as out:
            process = subprocess.Popen(
                argv, cwd=ANSIBLE, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=out
            )
        return process, log

    def attempt(self, playbook: str, *options: str, **variables: Any) -> Outcome:
        process, log = self.start(playbook, *options, **variables)
        return Outcome(process.wait(900), log.read_text())

    def play(self, playbook: str, *options: str, **variables: Any) -> Outcome:
        outcome = self.attempt(playbook, *options, **variables)
        assert outcome.status == 0, outcome.text[-5000:]
        return outcome

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.login.attempt("qorum status --json").stdout))

    def states(self) -> dict[str, str]:
        return {member["name"]: member["state"] for member in self.status()["members"]}

    def nodes(self) -> dict[str, Any]:
        return dict(json.loads(self.login.sh("pbsnodes -a -F json"))["nodes"])

    def submit(self, script: str, options: str = "") -> "Job":
        return Job(self, self.login.sh(f"qsub -j oe {options}", "ana", script))

    def hold_a_job_on(self, node: str) -> "Job":
        """A job that runs until it is released."""
        script = "touch $PBS_JOBID.began; until [ -e $PBS_JOBID.go ]; do sleep 0.2; done; echo released"
        job = self.submit(script, f"-l select=1:vnode={node}")
        wait_for(f"{job.id} to begin", (self.hosts[node].root / f"home/ana/{job.id}.began").exists)
        return job

    def save_journals(self) -> None:
        for host in self.hosts.values():
            if host.nspawn:
                (LOGS / f"{host.name}.journal").write_text(host.attempt("journalctl --no-pager").stdout)


@dataclass
class Job:
    cluster: Cluster
    id: str

    def attributes(self) -> dict[str, Any]:
        return dict(json.loads(self.cluster.login.sh(f"qstat -xf -F json {self.id}", "ana"))["Jobs"][self.id])

    def output(self) -> str:
        """Waits for it to end well after a single run, and reads its output on the login host."""
        wait_for(f"{self.id} to end", lambda: self.attributes()["job_state"] == "F")
        attributes = self.attributes()
        assert (attributes["Exit_status"], attributes["run_count"]) == (0, 1), attributes
        return self.cluster.login.sh(f"cat STDIN.o{self.id.split('.')[0]}", "ana")

    def release(self) -> str:
        attributes = self.attributes()
        assert attributes["job_state"] == "R", attributes
        self.cluster.hosts[attributes["exec_host"].split("/")[0]].sh(f"touch {self.id}.go", "ana")
        return self.output()


def derive_package(package: str, name: str, version_suffix: str) -> str:
    """Another build of it: the same program, with some bytes after its end."""
    tree = WORK / name
    run("dpkg-deb", "--raw-extract", package, tree)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", lambda line: line[0] + version_suffix, control.read_text()))
    for sums in ("md5sums", "sha256sums"):
        (tree / "DEBIAN" / sums).unlink(missing_ok=True)
    with (tree / "usr/bin/qorum").open("ab") as program:
        program.write(name.encode())
    run("dpkg-deb", "-Zgzip", "-z1", "--build", tree, f"{tree}.deb")
    return f"{tree}.deb"


def program_digest(package: str) -> str:
    run("dpkg-deb", "--extract", package, WORK / "extracted")
    return run("sha256sum", WORK / "extracted/usr/bin/qorum").split()[0]
