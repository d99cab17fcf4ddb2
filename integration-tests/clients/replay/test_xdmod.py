"""Open XDMoD's shredder of PBS accounting files."""

import re
import time

from local import eventually


def ends(cluster):
    records = {}
    for path in (cluster.dir / "head1/data/server/accounting").glob("[0-9]" * 8):
        # The last piece is empty, or a line that is still being written.
        for line in path.read_text().split("\n")[:-1]:
            kind, job, text = re.fullmatch(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;(\w);([^;]+);(.*)", line).groups()
            if kind == "E":
                assert re.fullmatch(r"\d+(\[\d*\])?\.hpc", job)
                records[job] = {name.lower(): value for name, value in (item.split("=", 1) for item in text.split())}
    return records


def nodes_and_cpus(record):
    chunks = [re.fullmatch(r"([^/]+)/\d+(?:\*(\d+))?", chunk).groups("1") for chunk in record["exec_host"].split("+")]
    return len({node for node, _ in chunks}), sum(int(cpus) for _, cpus in chunks)


def test_every_line_parses_and_the_ends_have_what_it_reads(cluster):
    cluster.qmgr("set node node01 resources_available.ngpus = 1")
    wide = cluster.submit("qsub -N wide -A lab -l select=2:ncpus=4:mem=14GB -l place=scatter,walltime=600", "true")
    odd = cluster.submit("qsub -A 'two words user=bob' -l select=1:ngpus=1:mem=1177MB", "exit 3")
    array = cluster.submit("qsub -J 4-5 -l mem=500000K", "true")
    killed = cluster.submit("qsub -l mem=1G", "sleep 600")
    held = cluster.submit("qsub -h", "true")
    cluster.wait(killed, "R")
    cluster.ok(f"qalter -N renamed {held} && qdel {held} {killed}")
    ran = [wide, odd, killed, array.replace("[]", "[4]"), array.replace("[]", "[5]")]
    eventually("every end is recorded", lambda: set(ends(cluster)) == {*ran, array})

    records = ends(cluster)
    for record in map(records.get, ran):
        assert (record["user"], record["group"], record["queue"]) == ("alice", "alice", "workq")
        times = [int(record[name]) for name in ("ctime", "qtime", "etime", "start", "end")]
        assert times == sorted(times)
        assert abs(times[0] - time.time()) < 600
        for name in ("resources_used.walltime", "resources_used.cput", "resource_list.walltime"):
            assert re.fullmatch(r"\d+:\d+:\d+|\d+", record[name])
        for name in ("resources_used.mem", "resources_used.vmem", "resource_list.mem"):
            assert re.fullmatch(r"\d+[kmgt]?b", record[name])
        assert nodes_and_cpus(record) == (int(record["resource_list.nodect"]), int(record["resource_list.ncpus"]))
    assert [records[job]["exit_status"] for job in ran] == ["0", "3", "271", "0", "0"]
    assert (records[wide]["jobname"], records[wide]["account"].strip('"')) == ("wide", "lab")
    assert (nodes_and_cpus(records[wide]), records[wide]["resource_list.mem"]) == ((2, 8), "28gb")
    assert records[odd]["resource_list.ngpus"] == "1"
