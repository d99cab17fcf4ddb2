#!/usr/bin/env python3
"""Time commands while one user has very many jobs waiting, first in a routing queue and then beyond it.

    qorum local --dir DIR -- crowd.py DIR [--jobs N]

It needs root, and the users alice, who has the jobs, and bob. Prints one JSON object.
"""

import argparse
import json
import os
import pwd
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import direct, median_ms, require, seconds, shell

IDLE_SECONDS = 20
RUNS = 199
SITE = """
create queue full queue_type = execution, enabled = true, max_queued = [u:PBS_GENERIC=1]
create queue entry queue_type = route, route_destinations = full, enabled = true, started = true
set queue workq started = false
"""


def as_user(name: str, work: Callable[[], dict[str, float]]) -> dict[str, float]:
    """In a child, since changing user for each command would add to its time."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.setgid(pwd.getpwnam(name).pw_gid)
        os.setuid(pwd.getpwnam(name).pw_uid)
        os.write(writing, json.dumps(work()).encode())
        os._exit(0)
    os.close(writing)
    require(os.waitpid(child, 0)[1] == 0, f"the commands of {name} should succeed")
    with open(reading) as pipe:
        figures: dict[str, float] = json.load(pipe)
    return figures


def one_job_commands() -> dict[str, float]:
    first = shell("qsub -- /bin/true").strip()
    figures = {"qsub": median_ms(lambda: direct("qsub -- /bin/true"), RUNS)}
    for command in ("qstat", "qstat -f", "qalter -N other", "qhold", "qrls"):
        figures[command] = median_ms(partial(direct, f"{command} {first}"), RUNS)
    ids = shell("qselect -u bob").split()
    figures["qdel"] = median_ms(lambda: direct(f"qdel {ids.pop()}"), len(ids))
    return figures


def million() -> dict[str, float]:
    ids: list[str] = []
    submit = median_ms(lambda: ids.append(shell("qsub -J 1-1000000 -- /bin/true").strip()), 1)
    return {"qsub": submit, "qdel": median_ms(lambda: direct(f"qdel {ids[0]}"), 1)}


def cpu_percent(folder: Path) -> float:
    tasks = Path("/proc", (folder / "pid").read_text().strip(), "task")

    def used() -> int:
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks.iterdir())

    before = used()
    time.sleep(IDLE_SECONDS)
    return (used() - before) / 1e7 / IDLE_SECONDS


def count(queue: str) -> int:
    return int(shell(f"qselect -q {queue} | wc -l"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=150_000)
    options = parser.parse_args()
    head, jobs = options.folder.resolve() / "head1", options.jobs
    os.chdir("/")
    subprocess.run("qmgr", input=SITE, text=True, check=True)

    def timed(command: str) -> dict[str, float]:
        return as_user("alice", lambda: {"seconds": seconds(lambda: shell(command))})

    figures: dict[str, object] = {"empty_ms": as_user("bob", one_job_commands), "million_ms": as_user("bob", million)}
    figures["submit"] = timed(f"seq {jobs + 1} | xargs -P 8 -I @ qsub -q entry -- /bin/true")
    require(count("entry") == jobs, "the jobs should wait in the routing queue")
    figures["routing_ms"] = as_user("bob", one_job_commands)
    time.sleep(IDLE_SECONDS)
    figures["idle_cpu_percent"] = cpu_percent(head)

    shell("qmgr -c 'unset queue full max_queued'")
    while count("entry"):
        time.sleep(0.5)
    figures["queued_ms"] = as_user("bob", one_job_commands)

    shell("qmgr -c 'set queue full enabled = false'; qselect -q full | qmove entry -")
    require(count("entry") == jobs + 1, "the jobs should be back in the routing queue")
    time.sleep(IDLE_SECONDS)
    figures["delete"] = timed("qdel --user alice --yes")
    require(count("entry") == 0, "the jobs should be gone")
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
