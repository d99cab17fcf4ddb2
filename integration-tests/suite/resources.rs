//! Site resources, and requests that no node could hold.

use qorum_integration_tests::{Cluster, Sandbox, assert_says};

/// Two nodes in `adan` and a faster one in `halmir`.
fn grid() -> Cluster {
    let cluster = Cluster::start_with(&Sandbox::default(), "dir", "--nodes 3");
    cluster.write(
        "site",
        "create resource cluster type = string_array, flag = h
         create resource ngpus type = long, flag = nh
         create resource brno type = boolean, flag = h
         create resource matlab type = long, flag = q
         create resource gpu_mem type = size, flag = h
         create resource boost type = float, flag = nh
         create resource filesystems type = string_array
         set server resources_available.matlab = 1, resources_available.filesystems = 'home,project'
         set node node01,node02 resources_available.cluster = adan, resources_available.spec = 3.5
         set node node03 resources_available.cluster = halmir, resources_available.spec = 5
         set node node02 resources_available.brno = True, resources_available.gpu_mem = 16gb
         set node node02 resources_available.boost = 1.5",
    );
    cluster.ok("qmgr -a <site");
    cluster
}

#[test]
fn properties_choose_the_nodes() {
    let cluster = grid();
    for (list, nodes) in [
        ("select=:spec=4.8", "node03"),
        ("select=1:cluster=halmir", "node03"),
        ("select=1:cl_halmir=True", "node03"),
        ("select=1:cluster=^adan", "node03"),
        ("select=1:cl_adan=False:cl_other=False", "node03"),
        ("select=1:cluster=^halmir:host=^node01", "node02"),
        ("select=1:brno=True", "node02"),
        ("gpu_mem=10gb,matlab=1,filesystems=home", "node02"),
        ("select=3:boost=0.5", "node02"),
        ("select=6:place=group=cluster", "node01 node02"),
        ("nodes=1:brno+node03:ppn=2", "node02 node03"),
        ("procs=2,feature=brno", "node02"),
    ] {
        assert_eq!(
            cluster.output_of("job", &format!("-l {list}"), "sort -u $PBS_NODEFILE | xargs"),
            nodes,
            "{list}"
        );
    }
}

#[test]
fn what_could_never_run_is_refused_with_the_most_that_there_is() {
    let cluster = grid();
    for (list, advice) in [
        ("select=1:ncpus=5", "ncpus=5 on one node, and the most is ncpus=4"),
        ("select=1:spec=9", "no node has spec=9; the most is spec=5"),
        ("select=1:boost=2", "the most is boost=1.5"),
        ("select=1:cl_adan=False:cl_halmir=False", "no node has cluster=^adan and cluster=^halmir"),
        ("nodes=4", "4 chunks cannot be scattered over 3 nodes"),
        (
            "select=9:place=group=cluster",
            "fits in no one cluster; in the largest, adan, it asks for 9 such chunks, and the nodes can hold 8",
        ),
        ("select=1,place=group=spec", "cannot group them"),
        ("select=1:cluster=^a:cluster=^b", "cl_one=False"),
        ("select=2:ncpus=3+2:ncpus=3", "4 such chunks, and the nodes can hold 3"),
        ("select=host=node01:ncpus=3+host=node01:ncpus=2", "ncpus=5 on one node"),
        ("nodes=1,cluster=^x+2:ncpus=4", "leave out : and +"),
        ("nodes=1:ppn=4,pmem=8000pb", "too large for so many processes"),
        ("feature=$(seq -s: -f cl_%g 65)", "at most 64 resources"),
        ("matlba=1", "did you mean matlab?"),
        ("nodes=1:brmo", "did you mean brno?"),
        ("nodes=1:ppn=2,ncpus=3", "leave one out"),
        ("max_walltime=60", "give min_walltime too"),
        ("select=100001", "100000 chunks at most"),
        ("select=2:boost=1e9", "too large a value of boost"),
    ] {
        assert_says(&cluster.refused(&format!("qsub -l {list} -- /bin/true")).1, advice);
    }
    assert_eq!(cluster.ok("qselect -x"), "");
}

#[test]
fn a_job_that_has_become_impossible_says_so_unless_more_nodes_may_come() {
    let cluster = grid();
    cluster.ok("pbsnodes -o node03");
    let id = cluster.ok("qsub -l select=1:cluster=halmir -- /bin/true");
    cluster.ok("qmgr -c 'unset node node03 resources_available.cluster'");
    assert_eq!(cluster.comment(&id), "Can Never Run: no node has cluster=halmir");
    let unoffered = cluster.ok("qsub -l filesystems=archive -- /bin/true");
    assert_eq!(cluster.comment(&unoffered), "Not Running: The server does not offer filesystems=archive");
    cluster.ok("qmgr -c 'set server nodes_on_demand = True'");
    let large = cluster.ok("qsub -l select=100000:ncpus=64 -- /bin/true");
    assert_says(&cluster.comment(&large), "Not Running: Insufficient amount of resource: ncpus");
}

#[test]
fn site_resources_keep_their_types_through_json_filters_print_and_a_restart() {
    let cluster = grid();
    let id = cluster.ok("qsub -h -l select=1:boost=0.25:gpu_mem=1gb,matlab=10,filesystems=007 -- /bin/true");
    let printed = cluster.ok("qmgr -c 'print server'");
    cluster.kill("head1");
    let asked = &cluster.job(&id)["Resource_List"];
    assert!(asked["matlab"] == 10 && asked["boost"] == 0.25 && asked["filesystems"] == "007", "{asked:#}");
    assert_eq!(cluster.node("node02")["resources_available"]["boost"], 1.5);
    assert_eq!(
        ["MATLAB.gt.9", "boost.gt.0.3"].map(|test| cluster.ok(&format!("qselect -l {test}"))),
        [&*id, ""]
    );

    let other = Cluster::start();
    other.write("printed", printed.replace("create queue workq\n", ""));
    other.ok("qmgr -a <printed");
    assert_eq!(other.ok("qmgr -c 'print server'"), printed);
}

#[test]
fn a_resource_changes_only_while_nothing_rests_on_it() {
    let cluster = grid();
    let id = cluster.ok("qsub -h -l select=1:gpu_mem=1gb -- /bin/true");
    for (command, complaint) in [
        ("delete resource gpu_mem", "Resource busy on job"),
        ("set resource gpu_mem flag = nh", "Resource busy on job"),
        ("set resource matlab type = size", "unset it there first"),
        ("create resource mem type = long", "built in, with another type"),
        ("delete resource mem", "built in"),
        ("create resource odd type = string, flag = q", "long, float or size"),
        ("create resource 9lives", "start with a letter"),
        ("set node node01 resources_available.matlab = 1", "see its flag"),
    ] {
        assert_says(&cluster.refused(&format!("qmgr -c '{command}'")).1, complaint);
    }
    cluster
        .ok(&format!("qdel {id}; qmgr -a -c 'set resource gpu_mem flag = nh; delete resource brno,matlab'"));
    let node = cluster.node("node02");
    assert!(
        node["resources_assigned"]["gpu_mem"] == "0kb" && node["resources_available"]["brno"].is_null(),
        "{node:#}"
    );
    assert!(!cluster.ok("qstat -Bf").contains("matlab"));
}
