#!/usr/bin/env python3
"""Time the scheduler's commands on a full cluster with a long queue, and let an interactive job through it.

    qorum local --nodes 3 --ncpus 4 --mem 8gb -- busy.py [--jobs N] [--shapes N]

It needs root, and the users alice, who has the jobs, and bob. Prints one JSON object.
"""

import argparse
import json
import os
import subprocess
import time
from functools import partial

from crowd import as_user
from measure import direct, median_ms, require, seconds, shell

CPUS = 12


def flood(jobs: int, shapes: int) -> dict[str, float]:
    """Each shape has a walltime of its own."""
    walltimes = f"seq {jobs} | awk '{{print 600 + $1 % {shapes}}}'"
    return {"seconds": seconds(lambda: shell(f"{walltimes} | xargs -P 8 -I @ qsub -l walltime=@ -- /bin/sleep 500"))}


def questions(first: int, last: int) -> dict[str, float]:
    quick = ["qsub -h -- /bin/true", f"qstat {last}", f"qstat -f {last}", f"showstart {first}", "showbf", "diagnose -f"]
    slow = [f"showstart {last}", f"checkjob {last}", "qsub --test-only -- /bin/true", "showq", "diagnose -p", "qstat -T"]
    return {line: median_ms(partial(direct, line), runs) for lines, runs in ((quick, 51), (slow, 3)) for line in lines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--shapes", type=int, default=1)
    options = parser.parse_args()
    os.chdir("/")
    fill = "qsub -l walltime=1:00:00 -o /dev/null -e /dev/null -- /bin/sleep 3000"
    as_user("alice", lambda: {"seconds": seconds(lambda: shell(f"for _ in $(seq {CPUS}); do {fill}; done"))})
    figures: dict[str, object] = {"submit": as_user("alice", partial(flood, options.jobs, options.shapes))}
    figures["ms"] = as_user("bob", partial(questions, CPUS + 1, CPUS + options.jobs))

    terminal, its_end = os.openpty()
    command = ["qsub", "-I", "--", "/bin/sleep", "60"]
    with subprocess.Popen(command, user="bob", stdin=its_end, stdout=its_end, stderr=its_end) as interactive:
        require(b"waiting" in os.read(terminal, 1000), "the interactive job should wait")
        began = time.monotonic()
        shell("qdel 1")
        said = b""
        while b"ready" not in said:
            said += os.read(terminal, 1000)
        figures["interactive_ms"] = round(1000 * (time.monotonic() - began), 1)
        require(len(shell("qselect -u alice -s R").split()) == CPUS - 1, "it should have had the only free CPU")
        interactive.terminate()
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
