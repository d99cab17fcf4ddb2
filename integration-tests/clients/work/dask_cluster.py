import os

from dask.distributed import Client
from dask_jobqueue import PBSCluster

cluster = PBSCluster(
    cores=1,
    memory="1GB",
    log_directory="logs",
    interface="lo",
    scheduler_options={"dashboard_address": "127.0.0.1:0"},
)
client = Client(cluster)


def worker_jobs() -> list[str]:
    return sorted(client.run(os.getenv, "PBS_JOBID").values())
