#!/usr/bin/env python3
"""Time takeovers, or count the elections that full load causes with no fault.

    qorum local --heads 2 --dir DIR -- takeover.py faults DIR
    qorum local --heads 2 --nodes 3 --ncpus 4 --mem 8gb -- takeover.py load

It fails if the worst takeover needs 2 s, or if there is any election under load.
"""

import argparse
import json
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from measure import DIALECTS, burst, direct, require, seconds, shell

PBS = DIALECTS["pbs"]
TARGET_SECONDS = 2
PATIENCE_SECONDS = 120


def status() -> dict[str, Any]:
    report: dict[str, Any] = json.loads(shell("qorum status --json || true"))
    return report


def settled_leader() -> str:
    """Waits until a head leads and every server is in step."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        report = status()
        in_step = not report["trouble"] and not any(member["lag"] for member in report["members"])
        if in_step and report["can_fail_over"] and report["leader"] != "witness":
            return str(report["leader"])
        require(time.monotonic() < deadline, f"the servers never settled: {report}")
        time.sleep(0.1)


def takeover_seconds(folder: Path, fault: signal.Signals) -> float:
    # The fault should fall anywhere between two heartbeats.
    time.sleep(random.random())
    leader = settled_leader()
    pid = int((folder / leader / "pid").read_text())

    def lose_and_submit() -> None:
        os.kill(pid, fault)
        direct(PBS.submit)

    try:
        elapsed = seconds(lose_and_submit)
        require(status()["leader"] != leader, "another server should lead")
    finally:
        if fault == signal.SIGSTOP:
            os.kill(pid, signal.SIGCONT)
    return elapsed


def time_takeovers(folder: Path, jobs: int, tries: int) -> bool:
    burst(PBS, jobs)
    worst = 0.0
    for fault in (signal.SIGKILL, signal.SIGSTOP):
        times = [takeover_seconds(folder, fault) for _ in range(tries)]
        print(f"{fault.name}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {tries}", flush=True)
        worst = max(worst, *times)
    require(int(shell(PBS.unfinished)) == jobs + 2 * tries, "every job should be queued once")
    return worst < TARGET_SECONDS


def count_elections(jobs: int, duration: float) -> bool:
    def queue_and_delete() -> None:
        burst(PBS, jobs)
        shell("qselect -s H | xargs qdel")

    loads: dict[str, Callable[[], object]] = {
        f"bursts and deletions of {jobs} jobs": queue_and_delete,
        "arrays of 200 subjobs": lambda: direct("qsub -W block=true -J 1-200 -j oe -o /dev/null job.sh"),
        "dumps": lambda: direct(PBS.dump),
    }
    settled_leader()
    first_term, deadline = status()["term"], time.monotonic() + duration

    def repeat(load: Callable[[], object]) -> int:
        rounds = 0
        while time.monotonic() < deadline:
            load()
            rounds += 1
        return rounds

    with ThreadPoolExecutor(len(loads)) as pool:
        done = [f"{rounds} {name}" for name, rounds in zip(loads, pool.map(repeat, loads.values()), strict=True)]
    elections: int = status()["term"] - first_term
    print(f"{elections} elections in {duration:.0f} s of", ", ".join(done))
    return elections == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    modes = parser.add_subparsers(dest="mode", required=True)
    faults = modes.add_parser("faults", help="kill and stop the leader")
    faults.add_argument("dir", type=os.path.abspath, help="the cluster's --dir, which has its pid files")
    faults.add_argument("--tries", type=int, default=20, help="of each fault")
    load = modes.add_parser("load", help="submit, run, list and delete, all at once")
    load.add_argument("--seconds", type=float, default=600)
    for mode in (faults, load):
        mode.add_argument("--jobs", type=int, default=10_000, help="jobs to queue")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("job.sh").write_text("#!/bin/sh\ntrue\n")
        if args.mode == "faults":
            return 0 if time_takeovers(Path(args.dir), args.jobs, args.tries) else 1
        return 0 if count_elections(args.jobs, args.seconds) else 1


if __name__ == "__main__":
    sys.exit(main())
