"""toil_workflow.py [TOIL OPTION]... STORE LINE...: runs each line of shell as a job, and prints what they printed."""

import subprocess

from toil.common import Toil
from toil.job import Job


def shell(line: str) -> str:
    return subprocess.check_output(line, shell=True, text=True)


def fan_out(job: Job, lines: list[str]) -> list[object]:
    return [job.addChildFn(shell, line, cores=2, memory="1G").rv() for line in lines]


if __name__ == "__main__":
    parser = Job.Runner.getDefaultArgumentParser()
    parser.add_argument("lines", nargs="+")
    options = parser.parse_args()
    with Toil(options) as toil:
        print(*toil.start(Job.wrapJobFn(fan_out, options.lines)), sep="", end="")
