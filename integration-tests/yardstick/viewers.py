#!/usr/bin/env python3
"""Time the viewer on a long queue and a long history, and what open viewers cost a qsub.

    qorum local --nodes 3 --ncpus 4 --mem 8gb -- viewers.py [--queued N] [--finished N]

It needs root, the user alice, and `npm ci` in integration-tests/browser. Prints one JSON object.
With `qorum local --dir`, a later run uses the jobs of the first.
"""

import argparse
import http.client
import json
import multiprocessing
import os
import random
import statistics
import threading
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from crowd import as_user
from measure import direct, median_ms, require, seconds, shell

VIEWERS = 50
PAGES = Path(__file__).resolve().parent.parent / "browser" / "time-pages.mjs"
FILTERS = [
    "jobs?q=run-77",
    "jobs?scope=all&q=run-77",
    "jobs?scope=all&q=nothing+like+it",
    "jobs?scope=all&state=deleted&user=alice&sort=walltime",
    "jobs?scope=all&sort=name&offset=200000",
    "jobs?scope=all&mark=wasteful",
    "jobs?scope=all&node=node02",
]
# What an open page asks for, and how many seconds apart.
POLLS = [
    ("overview", 1), ("jobs", 1), ("jobs?scope=all&q=run-{}", 1), ("jobs/{}", 1), ("users", 5), ("nodes", 2), ("plan", 2),
]  # fmt: skip


class Viewer:
    def __init__(self, link: str) -> None:
        self.connection = http.client.HTTPConnection(urlsplit(link).netloc)
        self.connection.request("GET", f"/enter?{urlsplit(link).query}")
        with self.connection.getresponse() as entered:
            self.cookie = entered.headers["set-cookie"].split(";")[0]

    def get(self, call: str) -> bytes:
        self.connection.request("GET", f"/api/v1/{call}", headers={"Cookie": self.cookie})
        with self.connection.getresponse() as answer:
            require(answer.status == 200, f"{call} should be answered")
            return answer.read()


def submit(jobs: int) -> dict[str, float]:
    options = f"seq {jobs} | awk '{{print \"-N run-\" $1, \"-l walltime=\" 600 + 60 * ($1 % 100)}}'"
    command = f"{options} | sed 's|$| -o /dev/null -e /dev/null -- /bin/sleep 3000|' | xargs -P 8 -L 1 qsub"
    return {"seconds": seconds(lambda: shell(command))}


def watch(link: str) -> None:
    """Every viewer keeps one page open, the kinds of page in turn."""

    def poll(call: str, pause: float) -> None:
        viewer = Viewer(link)
        time.sleep(random.uniform(0, pause))
        while True:
            viewer.get(call)
            time.sleep(pause)

    for number in range(VIEWERS):
        call, pause = POLLS[number % len(POLLS)]
        threading.Thread(target=poll, args=(call.format(number + 1), pause)).start()


def qsub_ms() -> dict[str, float]:
    times = [1000 * seconds(partial(direct, "qsub -h -- /bin/true")) for _ in range(1500)]
    return {"median": statistics.median(times), "mean": statistics.mean(times)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queued", type=int, default=100_000)
    parser.add_argument("--finished", type=int, default=260_000)
    options = parser.parse_args()
    os.chdir("/")
    if not shell("qselect"):
        as_user("alice", partial(submit, options.finished))
        shell("qdel --user alice --yes")
        as_user("alice", partial(submit, options.queued))

    figures: dict[str, object] = {}
    viewer = Viewer(shell("qorum view").strip())
    figures["first_ms"] = {call: median_ms(partial(viewer.get, call), 1) for call in ("jobs", "jobs?scope=all")}
    total = json.loads(viewer.get("jobs?scope=all"))["total"]
    require(total >= options.queued + options.finished, "every job should be found")
    figures["filter_ms"] = {call: median_ms(partial(viewer.get, call), 5) for call in FILTERS}
    figures["page_ms"] = json.loads(shell(f"node {PAGES} '{shell('qorum view').strip()}' {options.queued + options.finished}"))

    # In turns, since the machine's speed drifts.
    rounds: dict[str, list[dict[str, float]]] = {"alone": [], "watched": []}
    for _ in range(8):
        rounds["alone"].append(as_user("alice", qsub_ms))
        watchers = multiprocessing.Process(target=watch, args=(shell("qorum view").strip(),))
        watchers.start()
        time.sleep(2)
        rounds["watched"].append(as_user("alice", qsub_ms))
        watchers.terminate()
        shell("qselect -s H | xargs qdel -x")
    figures["qsub_ms"] = {
        f"{name} {kind}": statistics.mean(times[kind] for times in each)
        for kind in ("median", "mean")
        for name, each in rounds.items()
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
