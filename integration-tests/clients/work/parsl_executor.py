import os
import sys

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SingleNodeLauncher
from parsl.providers import PBSProProvider, TorqueProvider

Provider = {"pbspro": PBSProProvider, "torque": TorqueProvider}[sys.argv[1]]
provider = Provider(worker_init=f". {sys.prefix}/bin/activate", launcher=SingleNodeLauncher())
executor = HighThroughputExecutor(provider=provider, address="127.0.0.1", max_workers_per_node=1)
kernel = parsl.load(parsl.Config(executors=[executor]))


@parsl.python_app
def square(number: int) -> int:
    return number * number


@parsl.bash_app
def shell(line: str) -> str:
    return line


def where() -> str:
    return str(executor.submit(os.getenv, {}, "PBS_JOBID").result())


def states(*jobs: str) -> list[str]:
    """Parsl would poll by itself only once a minute."""
    return [status.state.name for status in provider.status(jobs)]
