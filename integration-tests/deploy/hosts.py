"""Containers that boot systemd, on a bridge in the network namespace that `run` made for the tests."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread
from typing import TypeVar

T = TypeVar("T")

NAMES = ["head1", "head2", "login", "node1", "node2", "spare"]
DOMAIN = "example.org"
SWITCH = "192.0.2.1"
# On the tmpfs that `run` mounted, which only the tests see.
WORK = Path("/run/deploy")
SSH_OPTIONS = ["-F", str(WORK / "ssh_config")]


def run(*argv: str | Path) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, timeout=300)
    assert done.returncode == 0, f"{argv} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def wait_for(what: str, condition: Callable[[], T | None], seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.2)
    return value


def address(name: str) -> str:
    return f"192.0.2.{NAMES.index(name) + 10}"


def make_network() -> None:
    links = run("ip", "link", "show", "up")
    assert not links and "QORUM_TEST_CGROUPS" in os.environ, "start the tests with integration-tests/deploy/run"
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "switch", "up", "type", "bridge")
    run("ip", "address", "add", f"{SWITCH}/24", "dev", "switch")
    WORK.mkdir()
    for key in ("client_key", "host_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", WORK / key)
    (WORK / "known_hosts").write_text("* " + (WORK / "host_key.pub").read_text())
    (WORK / "ssh_config").write_text(
        "".join(f"Host {name}.{DOMAIN}\nHostName {address(name)}\n" for name in NAMES)
        + f"Host *\nIdentityFile {WORK}/client_key\nUserKnownHostsFile {WORK}/known_hosts\nBatchMode yes\n"
        + f"ControlMaster auto\nControlPersist 600\nControlPath {WORK}/ssh-%r-%n\n"
        + "ConnectTimeout 10\nKexAlgorithms curve25519-sha256\n"
    )


@contextmanager
def served(file: str) -> Iterator[str]:
    """Gives a URL at which the containers find a file."""
    handler = partial(SimpleHTTPRequestHandler, directory=Path(file).parent)
    with HTTPServer((SWITCH, 0), handler) as server:
        thread = Thread(target=server.serve_forever)
        thread.start()
        try:
            yield f"http://{SWITCH}:{server.server_port}/{Path(file).name}"
        finally:
            server.shutdown()
            thread.join()


class Host:
    def __init__(self, name: str) -> None:
        self.name = name
        self.fqdn = f"{name}.{DOMAIN}"
        self.root = WORK / name / "root"
        self.nspawn: subprocess.Popen[bytes] | None = None
        run("ip", "netns", "add", name)
        run("ip", "link", "add", name, "up", "master", "switch", "type", "veth", "peer", "eth0", "netns", name)
        run("ip", "-n", name, "address", "add", f"{address(name)}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            run("ip", "-n", name, "link", "set", link, "up")
        self.install()

    def install(self) -> None:
        """Gives it a fresh system, with the user ana and a home of its own."""
        disk = self.root.parent
        if disk.exists():
            run("umount", self.root, disk)
        disk.mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "size=16g", "tmpfs", disk)
        for part in ("root", "upper", "work"):
            (disk / part).mkdir()
        layers = f"lowerdir={os.environ['QORUM_TEST_ROOT']},upperdir={disk}/upper,workdir={disk}/work"
        run("mount", "-t", "overlay", "-o", layers, "overlay", self.root)

        etc = self.root / "etc"
        (etc / "hostname").write_text(self.name + "\n")
        lines = [f"{address(name)} {name}.{DOMAIN} {name}\n" for name in NAMES]
        (etc / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        run("install", "-m", "600", WORK / "host_key", etc / "ssh/ssh_host_ed25519_key")
        run("install", "-m", "644", WORK / "client_key.pub", etc / "ssh/authorized_keys")
        (etc / "ssh/sshd_config.d/tests.conf").write_text("AuthorizedKeysFile /etc/ssh/authorized_keys\n")
        (etc / "systemd/system/multi-user.target.wants/ssh.service").symlink_to("/lib/systemd/system/ssh.service")
        run("chroot", self.root, "useradd", "--create-home", "--shell", "/bin/bash", "ana")

    def boot(self) -> None:
        cgroups = [self.make_cgroup(Path(parent)) for parent in os.environ["QORUM_TEST_CGROUPS"].split(":")]

        def enter_cgroups() -> None:
            for cgroup in cgroups:
                (cgroup / "cgroup.procs").write_text("0")

        argv = ["systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--console=pipe", "--link-journal=no"]
        argv += ["--resolv-conf=off", "--timezone=off", f"--machine={self.name}", f"--directory={self.root}"]
        argv += [f"--network-namespace-path=/run/netns/{self.name}"]
        with (self.root.parent / "console").open("w") as console:
            self.nspawn = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                preexec_fn=enter_cgroups,  # noqa: PLW1509 (no other thread is running)
            )

    def make_cgroup(self, parent: Path) -> Path:
        cgroup = parent / f"{self.name}-{time.monotonic_ns()}"
        cgroup.mkdir()
        # A new cpuset of cgroup v1 is empty, and takes no process.
        for child in (parent, cgroup):
            for name in ("cpuset.cpus", "cpuset.mems"):
                if (child / "tasks").exists() and (child / name).exists() and not (child / name).read_text().strip():
                    (child / name).write_text((child.parent / name).read_text())
        return cgroup

    def wait_until_up(self) -> None:
        def is_up() -> bool:
            assert self.nspawn and self.nspawn.poll() is None, (self.root.parent / "console").read_text()
            return self.attempt("test ! -e /run/nologin").returncode == 0

        wait_for(f"{self.name} to boot", is_up)

    def kill(self) -> None:
        """As a power cut: every process ends at once with the container's init."""
        if self.nspawn is None:
            return
        if self.nspawn.poll() is None:
            for child in Path(f"/proc/{self.nspawn.pid}/task/{self.nspawn.pid}/children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
        self.nspawn.wait(60)
        self.nspawn = None

    def reinstall(self) -> None:
        self.kill()
        self.install()
        self.boot()
        self.wait_until_up()

    def attempt(self, command: str, user: str = "root", stdin: str = "") -> subprocess.CompletedProcess[str]:
        argv = ["ssh", *SSH_OPTIONS, f"{user}@{self.fqdn}", command]
        return subprocess.run(argv, input=stdin, capture_output=True, text=True, check=False, timeout=120)

    def sh(self, command: str, user: str = "root", stdin: str = "") -> str:
        done = self.attempt(command, user, stdin)
        assert done.returncode == 0, f"{self.name}: {command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def unit(self, name: str, key: str) -> str:
        return self.sh(f"systemctl show --value --property={key} {name}")

    def programs(self, unit: str) -> set[str]:
        """The digests of what a daemon and its switchboard run."""
        switchboards = [line.split()[0] for line in self.sh("ps -eo pid=,args=").splitlines() if "switchboard" in line]
        processes = [self.unit(unit, "MainPID"), *switchboards]
        return {self.sh(f"sha256sum /proc/{process}/exe").split()[0] for process in processes}
