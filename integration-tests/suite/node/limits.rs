//! The limits besides memory and CPUs, usage, and what a job starts with.

use qorum_integration_tests::{as_user, faults::with_small_disks};

use super::*;

const SPIN: &str = "(ulimit -t 60; while :; do :; done)";
const HOLD_100_MB: &str = "dd if=/dev/zero bs=100M count=1 | sleep 60";

#[test]
fn cput_pmem_and_vmem_end_a_job_with_the_status_of_pbs() {
    let cluster = Cluster::start();
    let cput = cluster.submit("cput", "-l cput=1", SPIN);
    let pmem = cluster.submit("pmem", "-l mem=1gb,pmem=50mb", HOLD_100_MB);
    let vmem = cluster.submit("vmem", "-l select=1:mem=1gb:vmem=80mb", HOLD_100_MB);
    assert_killed(&cluster, "cput", &cput, -28, " exceeded limit 1");
    assert_killed(&cluster, "pmem", &pmem, -27, "kb exceeded limit 51200kb");
    assert_killed(&cluster, "vmem", &vmem, -26, "kb exceeded limit 81920kb");
    assert_says(&cluster.comment(&cput), "exceeded resource cput");
    assert_eq!(cluster.output_of("pvmem", "-l pvmem=64mb", "ulimit -v; ulimit -Hv"), "65536\n65536");
}

#[test]
fn pmem_or_vmem_stands_in_for_a_missing_mem() {
    let cluster = Cluster::start();
    for (options, mem) in [
        ("-l ncpus=3,pmem=100mb", "300mb"),
        ("-l select=2:ncpus=2:mpiprocs=1 -l pmem=1gb", "2gb"),
        ("-l vmem=2gb", "2gb"),
    ] {
        let id = cluster.ok(&format!("qsub -h {options} -- /bin/true"));
        assert_eq!(cluster.job(&id)["Resource_List"]["mem"], mem, "{options}");
    }
}

#[test]
fn a_job_killed_under_the_default_memory_is_told_what_to_add() {
    let cluster = Cluster::start();
    cluster.ok("qmgr -c 'set server default_chunk.mem = 50mb'");
    let id = cluster.submit("job", "", HOLD_100_MB);
    assert_killed(&cluster, "job", &id, -27, "mem=50mb was the default: ask for more with -l mem=");
    assert_eq!(cluster.output_of("next", "", "echo unharmed"), "unharmed");
}

#[test]
fn a_job_cannot_have_more_processes_than_the_node_allows() {
    let site = site_with("max_processes = 20");
    let id = site.submit("job", "", "for i in $(seq 40); do sleep 60 & done; wait; echo all");
    assert_ne!(site.exit_status(&id), 0);
    assert_eq!(site.read("job.out"), "");
}

#[test]
fn a_job_too_short_to_be_sampled_has_its_peak() {
    let cluster = Cluster::start();
    let id =
        cluster.ok("qsub -W block=true -j oe -o /dev/null -- dd if=/dev/zero of=/dev/null bs=40M count=1");
    let used = cluster.job(&id)["resources_used"].take();
    let kilobytes: u64 = used["mem"].as_str().unwrap().trim_end_matches("kb").parse().unwrap();
    assert!((40 << 10..50 << 10).contains(&kilobytes) && used["cpupercent"].as_u64() > Some(0), "{used}");
}

#[test]
fn a_job_starts_clean_with_the_limits_that_its_mom_may_grant() {
    let sandbox = Sandbox::default();
    let line = "bash -c 'trap \"\" USR1; ulimit -Ss 4096 -Sl 0 -Sn 512; exec 7</dev/null; exec qorum local \"$@\"' -";
    let cluster = Cluster::launch(&sandbox, line);
    let limits = cluster.output_of(
        "limits",
        "",
        "ulimit -s; ulimit -l; ulimit -n; ulimit -Hs; ulimit -Hl; ulimit -Hn",
    );
    let [stack, locked, files, most_stack, most_locked, most_files] = limits.lines().collect::<Vec<_>>()[..]
    else {
        panic!("{limits}")
    };
    assert_eq!((stack, locked), (most_stack, most_locked));
    assert_eq!(files.parse(), most_files.parse::<u64>().map(|most| most.min(16_384)));
    let direct =
        |command: &str| cluster.ok(&format!("qsub -z -W block=true -j oe -o out -- {command}; cat out"));
    assert_eq!(direct("grep -cE '^Sig(Blk|Ign):.0{16}$' /proc/self/status"), "2");
    assert_eq!(direct("ls /proc/self/fd"), "0\n1\n2\n3");

    let site = site_with("stack = '16mb'\nlocked_mem = '32kb'\nopen_files = 300");
    assert_eq!(site.output_of("set", "", "ulimit -Hs; ulimit -l; ulimit -n"), "16384\n32\n300");
}

#[test]
#[ignore = "needs root"]
fn a_job_has_all_of_its_owners_groups() {
    let cluster = Cluster::start();
    cluster.ok(&format!("{} qsub -z -W block=true -j oe -o out -- id", as_user("alice")));
    assert_eq!(cluster.read("out").trim_end(), cluster.ok("id alice"));
}

#[test]
fn configured_limits_on_tmpdir_and_output_end_a_job() {
    let site = site_with("tmp_limit = '2mb'\noutput_limit = '2mb'");
    let tmp = site.submit("tmp", "", "head -c 5M /dev/zero >$TMPDIR/file; sleep 60");
    let hidden =
        site.submit("hidden", "", "exec 3>$TMPDIR/file; rm $TMPDIR/file; head -c 5M /dev/zero >&3; sleep 60");
    let chatty = site.submit("chatty", "", "head -c 5M /dev/zero");
    assert_killed(&site, "tmp", &tmp, 281, "kb exceeded limit 2048kb");
    assert_killed(&site, "hidden", &hidden, 281, "job killed: TMPDIR ");
    assert_killed(&site, "chatty", &chatty, 281, "job killed: output ");
    assert_eq!(site.ok("ls node1/data/tmp"), "");
}

#[test]
#[ignore = "needs root"]
fn by_default_a_job_that_fills_the_nodes_disk_is_ended_and_the_others_go_on() {
    with_small_disks(&["small"], |sandbox| {
        let site = Site::with(&[]);
        site.ok(&format!("mkdir node1 && ln -s {} node1/data", sandbox.path("small").display()));
        site.add("node1");
        let modest = site.submit(
            "modest",
            "",
            &format!("head -c 2M /dev/zero >$TMPDIR/file; echo >$PBS_O_WORKDIR/begun; {}", until("go")),
        );
        site.await_file("begun");
        for (name, target, what) in [("tmp", ">$TMPDIR/file", "TMPDIR"), ("chatty", "", "output")] {
            let id = site.submit(name, "", &format!("head -c 100M /dev/zero {target}; sleep 60"));
            assert_killed(&site, name, &id, 281, &format!("job killed: its {what} of "));
        }
        site.write("go", "");
        assert_eq!(site.exit_status(&modest), 0);
        assert_eq!(site.output_of("next", "", "echo fine"), "fine");
    });
}
