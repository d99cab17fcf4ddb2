//! Memory, CPUs, strays and GPUs: the same checks with cgroup v1, with v2 in a guest, and with none.

use std::collections::BTreeMap;

use qorum_integration_tests::guest::Guest;

use super::*;

const CHECKS: &str = include_str!("confinement.sh");
/// Stand-ins for two GPUs and another device: they are /dev/full, /dev/random and /dev/urandom again.
const DEVICES: &str = "mknod -m 666 gpu0 c 1 7 && mknod -m 666 gpu1 c 1 8 && mknod -m 666 other c 1 9";

fn gpus_in(folder: &str) -> String {
    let gpu = |number| format!("{{ uuid = 'GPU-{number}', devices = ['{folder}/gpu{number}'] }}");
    format!("gpus = [{}, {}]", gpu(0), gpu(1))
}

fn judge(report: &str) -> BTreeMap<&str, &str> {
    let found: BTreeMap<&str, &str> =
        report.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
    let number = |name: &str| found[name].trim_end_matches("kb").parse::<u64>().unwrap();
    assert_eq!((found["hog_status"], found["hog_output"]), ("-27", ""));
    for told in [found["hog_errors"], found["hog_comment"]] {
        assert_says(told, "kb exceeded limit 61440kb; it had mem=60mb");
    }
    assert_eq!((found["neighbour_status"], number("neighbour_bytes")), ("0", (50 << 20) - 1));
    assert!(number("spinners_percent") <= 110);
    assert_eq!(found["daemon_lives"], "no");
    assert_eq!(found["load_cput"], "00:00:10");
    assert!(number("load_mem").abs_diff(300 << 10) <= 15 << 10);
    assert!(found["cache_status"] == "0" && number("cache_mem") < 30 << 10);
    found
}

fn judge_gpus(found: &BTreeMap<&str, &str>) {
    assert_eq!(found["gpus_first"], "GPU-0/GPU-0: gpu0 other");
    assert_eq!(found["gpus_second"], "GPU-1/GPU-1: gpu1 other");
    assert_eq!(found["gpus_none"], "/: other");
    assert_eq!(found["gpus_waiting"], "Q");
    assert_eq!(found["gpus_both"], "GPU-0,GPU-1/GPU-0,GPU-1: gpu0 gpu1 other");
}

fn check(sandbox: &Sandbox) -> String {
    sandbox.write("checks", CHECKS);
    let output = sandbox.command("sh").arg("checks").env("GPU_FOLDER", sandbox.path("")).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    println!("{report}");
    report
}

#[test]
fn without_cgroups_jobs_are_watched() {
    let report = check(&site_with("cgroups = false"));
    assert_says(judge(&report)["enforced"], "cgroups=none,ncpus=affinity,mem=watched");
}

#[test]
#[ignore = "needs root"]
fn cgroups_hold_jobs_to_their_memory_a_quota_and_their_gpus() {
    let site = Site::with(&[]);
    site.ok(DEVICES);
    site.add_with("node1", &gpus_in("$PWD"));
    let report = check(&site);
    let found = judge(&report);
    assert_says(found["enforced"], "mem=cgroup");
    judge_gpus(&found);
}

#[test]
#[ignore = "needs root"]
fn a_pinned_job_cannot_leave_its_cpu_and_a_whole_node_has_them_all() {
    let cluster = Cluster::launch(&Sandbox::default(), "qorum local --mem 1gb");
    let count = cluster.ok("nproc");
    let escape = "taskset -pc 0-1023 $$ >/dev/null; nproc --ignore=0";
    let unset = "unset OMP_NUM_THREADS";
    assert_eq!(cluster.output_of("one", "-l ncpus=1", &format!("{unset}; {escape}")), "1");
    let large = "dd if=/dev/zero of=/dev/null bs=200M count=1";
    let options = "-l select=1:ncpus=1:mem=50mb -l place=exclhost";
    assert_eq!(cluster.output_of("whole", options, &format!("{unset}; {large} && {escape}")), count);

    let own = format!("grep Cpus_allowed_list /proc/self/status >$PBS_O_WORKDIR/$1.cpus; {}", until("go"));
    let names: Vec<String> =
        (0..count.parse::<usize>().unwrap().min(4)).map(|at| format!("job{at}")).collect();
    names.iter().for_each(|name| drop(cluster.submit(name, "-l select=1:ncpus=1:mem=50mb", &own)));
    let distinct: std::collections::BTreeSet<_> =
        names.iter().map(|name| cluster.await_file(&format!("{name}.cpus"))).collect();
    assert_eq!(distinct.len(), names.len());
}

#[test]
#[ignore = "needs root"]
fn a_cluster_leaves_no_cgroup_behind_however_it_stops() {
    let sandbox = Sandbox::default();
    let mut cluster = Cluster::launch(&sandbox, "qorum local");
    cluster.submit(
        "job",
        "",
        "grep -o 'qorum-[0-9a-f]*-' /proc/self/cgroup | sort -u >$PBS_O_WORKDIR/name; sleep 300",
    );
    let find = format!(
        "find /sys/fs/cgroup -ignore_readdir_race -name '{}*' 2>/dev/null; true",
        cluster.await_file("name")
    );
    assert_ne!(sandbox.ok(&find), "");
    sandbox.ok(&format!("kill -9 {}", cluster.local_pid()));
    cluster.await_exit();
    eventually("they are removed", || sandbox.ok(&find).is_empty());
}

/// With swap, which a job must not escape into, and project quotas. The MOM starts in a cgroup of its own, as
/// under systemd.
const IN_GUEST: &str = r#"
set -e
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for controller in $CONTROLLERS; do echo +$controller >/sys/fs/cgroup/cgroup.subtree_control; done
mkdir /sys/fs/cgroup/unit /disk/work
dd if=/dev/zero of=/disk/swap bs=1M count=300 && mkswap /disk/swap && swapon /disk/swap
for command in qsub qstat qmgr pbsnodes; do ln -s qorum /bin/$command; done
cd /disk/work
eval "$DEVICES"
qorum init --name guest --address 127.0.0.1:15001
qorum server 2>server.log &
until qmgr -c "list server" >/dev/null 2>&1; do sleep 0.2; done
qorum invite node node1 | qorum join - --config node.toml --data-dir /disk/node --run-dir /tmp/node --listen 127.0.0.1:15002
printf '%s\n' "$NODE" "mem = '700mb'" "scratch_local.root = '/disk/scratch'" >>node.toml
sh -c 'echo $$ >/sys/fs/cgroup/unit/cgroup.procs; exec qorum mom --config node.toml' 2>mom.log &
until pbsnodes -a 2>/dev/null | grep -q 'state = free'; do sleep 0.2; done
set +e
GPU_FOLDER=$PWD sh /checks
echo "warnings $(grep -c 'cannot use' mom.log)"
# The kernel lets root pass a quota.
echo user:x:1000:1000::/disk/work:/bin/sh >>/etc/passwd; echo user:x:1000: >>/etc/group; chmod 777 .
echo 'dd if=/dev/zero of=$SCRATCHDIR/file bs=1M count=50' | su user -c 'qsub -W block=true -j oe -o quota.out -l scratch_local=10mb'
echo "quota_kilobytes $(du -k /disk/scratch/user/*/file | cut -f1)"
echo "quota_errors $(grep PBS: quota.out)"
"#;

fn check_in_guest(controllers: &str, node: &str) -> String {
    let node = format!("{node}\n{}", gpus_in("/disk/work"));
    let checks = format!("cat >/checks <<'END'\n{CHECKS}END");
    let guest = Guest::build(
        &format!("{checks}\nCONTROLLERS='{controllers}' DEVICES='{DEVICES}' NODE=\"{node}\"\n{IN_GUEST}"),
        &[],
    );
    guest.with_two_cpus().boot().map(|line| line + "\n").collect()
}

#[test]
#[ignore = "slow"]
fn slow_cgroup_v2_holds_pinned_jobs_and_quotas_hold_their_scratch() {
    let report = check_in_guest("cpu cpuset memory pids", "");
    let found = judge(&report);
    assert_eq!(
        found["enforced"],
        "cgroups=v2,ncpus=cpuset+quota,mem=cgroup,swap=cgroup,processes=cgroup,ngpus=cgroup"
    );
    judge_gpus(&found);
    assert_eq!(found["warnings"], "0");
    assert!((10 << 10..11 << 10).contains(&found["quota_kilobytes"].parse::<u64>().unwrap()));
    assert_says(found["quota_errors"], "job killed: scratch_local");
}

#[test]
#[ignore = "slow"]
fn slow_cgroup_v2_without_some_controllers_says_so_once_and_enforces_the_rest() {
    let report = check_in_guest("cpu memory", "ncpus = 4");
    let found = judge(&report);
    assert_eq!(
        found["enforced"],
        "cgroups=v2,ncpus=quota,mem=cgroup,swap=cgroup,processes=watched,ngpus=cgroup"
    );
    judge_gpus(&found);
    assert_eq!(found["warnings"], "1");
}

#[test]
#[ignore = "needs root"]
fn the_variables_that_mpich_copies_from_the_first_node_hold_on_the_others() {
    let site = Site::with(&[]);
    for node in ["node1", "node2"] {
        site.add_with(node, &format!("gpus = [{{ uuid = 'GPU-{node}', devices = [] }}]"));
    }
    let script = "pbsdsh -- sh -c 'echo $CUDA_VISIBLE_DEVICES ${TMPDIR##*/}'";
    assert_eq!(site.output_of("both", "-v PATH -l select=2:ngpus=1", script), "0 pbs.1.1\n0 pbs.1.1");
}
