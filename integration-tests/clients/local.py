"""A `qorum local` under root, and alice typing commands at it."""

import contextlib
import json
import os
import pwd
import select
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")
Job = dict[str, Any]

ALICE = pwd.getpwnam("alice")
HOME = Path(os.environ["CLIENTS_HOME"])
WORK = Path(__file__).parent / "work"
PATIENCE_SECONDS = 240


def eventually(what: str, condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"it never happened that {what}"
        time.sleep(0.05)
    return result


class Cluster:
    """Three nodes of four CPUs, and a folder for alice to work in."""

    def __init__(self, heads: int = 1, name: str = "hpc") -> None:
        self.top = Path(tempfile.mkdtemp(prefix="test", dir=HOME))
        self.top.chmod(0o755)
        self.dir, self.folder = self.top / "cluster", self.top / "work"
        for folder in (self.folder, self.top / "tmp"):
            folder.mkdir()
            os.chown(folder, ALICE.pw_uid, ALICE.pw_gid)
        self.background: list[subprocess.Popen[str]] = []
        options = f"--heads {heads} --nodes 3 --ncpus 4 --mem 16gb --dir {self.dir}".split()
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name]
        self.process = subprocess.Popen(
            [*named, HOME / "qorum", "local", *options, "--", "sh", "-c", 'echo "${PATH%%:*}"; cat'],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        self.commands = self.process.stdout.readline().strip()
        assert self.commands, "the cluster did not start"
        self.installed = False
        self.env = {
            "PATH": f"{self.commands}:/usr/bin:/bin",
            "HOME": str(HOME),
            "USER": "alice",
            "LOGNAME": "alice",
            "LANG": "C.UTF-8",
            "TMPDIR": str(self.top / "tmp"),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.background:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        # pytest shows this if the test failed.
        for logs, lines in ((self.dir.glob("*/log"), 5), (self.folder.glob("*.log"), 60)):
            for log in logs:
                print(f"== {log}", *log.read_text(errors="replace").splitlines()[-lines:], sep="\n")
        if self.installed:
            subprocess.run(["umount", "--lazy", "/usr/local/bin"], check=True)
        self.process.communicate(timeout=PATIENCE_SECONDS)
        shutil.rmtree(self.top)

    def install_commands(self) -> None:
        """Puts them where sudo and a login shell look, as on a site. Only this mount namespace sees it."""
        subprocess.run(["mount", "--bind", self.commands, "/usr/local/bin"], check=True)
        self.installed = True

    def use(self, client: str) -> None:
        """Activates a client's virtual environment."""
        self.env["PATH"] = f"{HOME}/venvs/{client}/bin:{self.env['PATH']}"

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o755)
        os.chown(path, ALICE.pw_uid, ALICE.pw_gid)
        return path

    def copy(self, *names: str) -> None:
        for name in names:
            self.write(name, (WORK / name).read_text())

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def _as(self, user: str, line: str) -> dict[str, Any]:
        account = pwd.getpwnam(user)
        return {
            "args": ["/bin/bash", "-o", "pipefail", "-c", line],
            "user": account.pw_uid,
            "group": account.pw_gid,
            "extra_groups": [],
            "cwd": self.folder,
            "env": self.env,
            "text": True,
            "start_new_session": True,
        }

    def run(self, line: str, stdin: str = "", user: str = "alice") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            **self._as(user, line), input=stdin, capture_output=True, timeout=PATIENCE_SECONDS, check=False
        )

    def ok(self, line: str, stdin: str = "", user: str = "alice") -> str:
        ran = self.run(line, stdin, user)
        assert ran.returncode == 0, f"{line} gave {ran.returncode}:\n{ran.stdout}{ran.stderr}"
        return ran.stdout

    def start(self, line: str) -> subprocess.Popen[str]:
        # If the suite itself runs in the background, SIGINT is ignored.
        line = f"exec env --default-signal {line} >client.log 2>&1"
        process = subprocess.Popen(**self._as("alice", line), stdin=subprocess.DEVNULL)
        self.background.append(process)
        return process

    def python(self, program: str, user: str = "alice") -> Callable[[str], Any]:
        """Runs a program from work/, and returns a function that evaluates expressions among its variables."""
        self.copy("evaluate.py", program.split()[0])
        line = f"exec python evaluate.py {program} 2>client.log"
        process = subprocess.Popen(**self._as(user, line), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.background.append(process)

        def evaluate(expression: str) -> Any:
            assert process.stdin and process.stdout
            print(expression, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], PATIENCE_SECONDS)[0], f"{expression} never returned"
            answer = process.stdout.readline()
            assert answer, f"{expression} failed"
            return json.loads(answer)

        return evaluate

    def qmgr(self, command: str) -> None:
        self.ok(f"qmgr -c {shlex.quote(command)}", user="root")

    def submit(self, line: str, stdin: str = "") -> str:
        """Several clients take all that qsub prints, on both streams, for the id."""
        ran = self.run(line, stdin)
        assert (ran.returncode, ran.stderr, ran.stdout.count("\n")) == (0, "", 1), f"{line}: {ran.stdout}{ran.stderr}"
        return ran.stdout.strip()

    def jobs(self, ids: str = "") -> dict[str, Job]:
        jobs: dict[str, Job] = json.loads(self.ok(f"qstat -x -f -F json {ids}")).get("Jobs", {})
        return jobs

    def job(self, job: str) -> Job:
        (found,) = self.jobs(shlex.quote(job)).values()
        return found

    def wait(self, job: str, states: str = "FX") -> Job:
        def reached() -> Job | None:
            found = self.job(job)
            assert found["job_state"] in states or found["job_state"] != "F", f"{job} has ended: {found}"
            return found if found["job_state"] in states else None

        return eventually(f"{job} is in {states}", reached)

    def exit_status(self, job: str) -> int | None:
        return self.wait(job).get("Exit_status")

    def drain(self) -> list[Job]:
        """Every job, in order of id, once all have finished."""
        eventually("every job has finished", lambda: not self.ok("qselect"))
        return list(self.jobs().values())

    def until(self, name: str) -> str:
        """A command for a job that makes NAME.waits, and then runs until the test writes the file NAME."""
        path = self.folder / name
        return f"touch {path}.waits; until [ -e {path} ]; do sleep 0.05; done"

    def await_file(self, name: str) -> None:
        eventually(f"{name} exists", lambda: self.has(name) or any(it.poll() is not None for it in self.background))
        assert self.has(name), f"the client ended before {name} was made"

    def status(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.run("qorum status --json").stdout)
        return report
