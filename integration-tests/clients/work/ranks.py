"""ranks.py [abort | wait]: says where each rank runs, and sums their numbers."""

import os
import sys
import time
from pathlib import Path

from mpi4py import MPI

world = MPI.COMM_WORLD
# The nodes of a local cluster share a host name, and mpirun may copy its own variables to every rank.
# A rank's parent has those that its node gave it.
parent = dict(item.split("=", 1) for item in Path(f"/proc/{os.getppid()}/environ").read_text().split("\0")[:-1])
places = world.gather(f"{parent['TMPDIR']} {os.getpid()}")
total = world.allreduce(world.rank)
if world.rank == 0:
    Path("ranks.new").write_text("\n".join([MPI.get_vendor()[0], str(total), *places]))
    Path("ranks.new").rename("ranks")
world.barrier()
if sys.argv[1:] == ["abort"] and world.rank == world.size - 1:
    world.Abort(3)
if sys.argv[1:]:
    time.sleep(600)
