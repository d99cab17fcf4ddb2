//! Job headers as people write them for PBS Pro, Torque and Moab.

use qorum_integration_tests::{Cluster, Sandbox, assert_says, this_user};
use serde_json::{Value, json};

fn site() -> Cluster {
    let cluster = Cluster::start_with(&Sandbox::default(), "dir", "--nodes 2");
    cluster.ok("qmgr -a -c 'create resource bigmem,ib type=boolean,flag=h; create resource storage,qos; create resource wd type=boolean
                set node @default resources_available.bigmem=True,resources_available.ib=True,resources_available.ngpus=1
                set queue workq resources_max.walltime=48:00:00'");
    cluster
}

#[track_caller]
fn assert_has(found: &Value, expected: &Value, header: &str) {
    match expected.as_object() {
        Some(members) => members.iter().for_each(|(name, value)| assert_has(&found[name], value, header)),
        None => assert_eq!(found, expected, "{header}"),
    }
}

#[test]
fn each_header_gives_the_job_that_it_means() {
    let cluster = site();
    for (header, expected) in [
        (
            "-l nodes=2:ppn=4\n-l mem=6gb",
            json!({"Resource_List": {"select": "2:ncpus=4:mpiprocs=4:mem=3gb", "mem": "6gb", "place": "scatter"}}),
        ),
        ("-l nodes=1:ppn=3+1:ppn=1", json!({"Resource_List": {"mpiprocs": 4, "nodect": 2}})),
        (
            "-l nodes=1:ppn=2,pmem=3gb,walltime=1:00:00:00",
            json!({"Resource_List": {"mem": "6gb", "walltime": "24:00:00"}}),
        ),
        ("-lnodes=1 # one\n-t 0-29%4", json!({"array_indices_submitted": "0-29", "max_run_subjobs": 4})),
        ("-l nodes=1:ppn=2:gpus=1:exclusive_process", json!({"Resource_List": {"ngpus": 1, "ncpus": 2}})),
        (
            "-l nodes=1:bigmem:ppn=4:ib\n-l vmem=2gb",
            json!({"schedselect": "1:bigmem=True:ncpus=4:mpiprocs=4:ib=True:vmem=2gb:mem=2gb"}),
        ),
        (
            "-l qos=standard\n-l procs=6,pmem=1500mb\n-l qos=standard\n-W x=\"NACCESSPOLICY:SINGLEJOB\"",
            json!({"Resource_List": {"nodect": 6, "ncpus": 6, "mem": "9000mb", "place": "free:excl", "qos": "standard"}}),
        ),
        ("-n\n-l nodes=2", json!({"Resource_List": {"place": "scatter:excl"}})),
        (
            "-l wd\n-l storage=data/ab12+scratch/cd34",
            json!({"Resource_List": {"wd": "True", "storage": "data/ab12+scratch/cd34"}}),
        ),
        ("-l min_walltime=0:15:00,max_walltime=1:00:00", json!({"Resource_List": {"walltime": "01:00:00"}})),
        ("-l min_walltime=1:00:00,max_walltime=99:00:00", json!({"Resource_List": {"walltime": "48:00:00"}})),
        (&format!("-c c=30 -u {}", this_user().name), json!({"Checkpoint": "c=30"})),
    ] {
        cluster.write("job", header.lines().map(|line| format!("#PBS {line}\n")).collect::<String>());
        assert_has(&cluster.job(&cluster.ok("qsub -h job")), &expected, header);
    }
    for (options, complaint) in [
        ("-u someone", "Bad UID for job execution"),
        ("-W group_list=no-such-group", "Bad GID for job execution"),
        ("-W x=ADVRES:r1", "is not supported"),
        ("-d . -W sandbox=PRIVATE", "starts in one folder"),
    ] {
        assert_says(&cluster.refused(&format!("qsub {options} -- /bin/true")).1, complaint);
    }
}

#[test]
fn qalter_changes_between_the_ways_to_ask() {
    let cluster = site();
    let id = cluster.ok("qsub -h -l nodes=2:ppn=2,mem=2gb -- /bin/true");
    for (list, select) in
        [("mem=4gb", "2:ncpus=2:mpiprocs=2:mem=2gb"), ("select=3", "3"), ("procs=2", "2:ncpus=1:mpiprocs=1")]
    {
        cluster.ok(&format!("qalter -l {list} {id}"));
        assert_eq!(cluster.job(&id)["Resource_List"]["select"], select);
    }
}

#[test]
fn a_torque_job_finds_its_variables_folder_and_files() {
    let cluster = site();
    let script = "#PBS -S /bin/sh -N part -d logs -j oe -o logs/$PBS_JOBNAME.out\n#PBS -t 2,7 -l nodes=2:ppn=3\n\
                  echo $PBS_ARRAYID $PBS_NP $PBS_NUM_NODES $PBS_NUM_PPN ${PWD##*/}";
    cluster.write("job", script);
    cluster.ok("mkdir logs; qsub -W block=true job");
    assert_eq!(cluster.ok("tail -qn1 logs/part.out-2 logs/part.out-7"), "2 6 2 3 logs\n7 6 2 3 logs");

    let id = cluster.ok("HOME=$PWD/logs qsub -W block=true -l wd -o '$HOME/run.${PBS_JOBID}.out' -e '$OTHER' -- /bin/sh -c 'ls job'");
    assert_eq!(
        [format!("logs/run.{id}.out"), "$OTHER".into()].map(|name| cluster.read(&name)),
        ["job\n", ""]
    );
}

#[test]
#[ignore = "needs root"]
fn a_job_runs_with_the_group_that_it_chose() {
    let cluster = Cluster::start();
    let alice = qorum_integration_tests::as_user("alice");
    let group = "qorum-tests";
    cluster.ok("chmod 777 .");
    cluster.ok(&format!("{alice} qsub -W block=true,group_list={group} -j oe -o out -- /usr/bin/id -gn"));
    assert_eq!(cluster.read("out").trim(), group);
    assert_says(
        &cluster.refused(&format!("{alice} qsub -W group_list=root -- /bin/true")).1,
        "not in the group root",
    );
}

#[test]
fn a_script_and_an_environment_may_be_as_large_as_their_limits() {
    let cluster = Cluster::start();
    let script = |bytes: usize| {
        let start = "#PBS -S /bin/sh -j oe -o out\nwc -c <\"$0\"; env | grep -c ^BULK; exit 0\n";
        format!("{start}{}\n", "#".repeat(bytes - start.len() - 1))
    };
    let variables = |count| {
        let items = (0..count).map(|at| format!("BULK{at}={}", "x".repeat(100_000)));
        format!("#PBS -v {}\n", items.collect::<Vec<_>>().join(","))
    };
    cluster.write("job", script(16 << 20));
    cluster.ok("qsub -W block=true job");
    assert_says(&cluster.read("out"), "16777216");
    cluster.write("job", script((16 << 20) + 1));
    assert_says(&cluster.refused("qsub job").1, "16 MiB at most");
    cluster.write("job", variables(20) + &script(100));
    cluster.ok("qsub -W block=true job");
    assert_eq!(cluster.ok("tail -n1 out"), "20");
    cluster.write("job", variables(21) + &script(100));
    assert_says(&cluster.refused("qsub job").1, "2 MiB at most");
}
