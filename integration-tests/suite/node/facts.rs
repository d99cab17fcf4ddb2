//! What a node says that it has.

use super::*;

fn bytes(size: &serde_json::Value) -> u64 {
    size.as_str().unwrap().parse::<qorum_common::size::Size>().unwrap().bytes()
}

#[test]
fn a_node_detects_its_machine_and_shows_its_load() {
    let cluster = Cluster::launch(&Sandbox::default(), "qorum local");
    eventually("the load is shown", || cluster.node("node01")["load_average"].is_string());
    let node = cluster.node("node01");
    let offered = &node["resources_available"];
    let total = cluster.ok("awk '/MemTotal/ { print $2 }' /proc/meminfo").parse::<u64>().unwrap() << 10;
    assert_eq!(offered["ncpus"].to_string(), cluster.ok("env -u OMP_NUM_THREADS nproc"));
    assert!((total / 2..total).contains(&bytes(&offered["mem"])) && bytes(&node["free_mem"]) <= total);
    assert!(offered["os"].as_str().unwrap().starts_with(&cluster.ok(". /etc/os-release; echo $ID")));
    assert!(
        offered["arch"] == "linux" && offered["osfamily"].is_string() && offered["scratch_shm"] == "True"
    );
    for kind in ["scratch_local", "scratch_ssd", "scratch_shared"] {
        assert!(bytes(&offered[kind]) >= 1 << 30);
    }
}

#[test]
fn its_file_overrides_what_is_detected_and_qmgr_overrides_both() {
    let site = site_with("arch = 'sparc'\ncpu_vendor = 'sun'\nos = 'solaris9'\nosfamily = 'solaris'");
    let request = "-l select=1:arch=sparc:cpu_vendor=sun:os=solaris9:osfamily=solaris";
    assert_eq!(site.output_of("job", request, "echo ran"), "ran");
    site.ok("qmgr -c 'set node node1 resources_available.os = other'");
    assert_says(&site.refused(&format!("qsub {request} -- /bin/true")).1, "os=solaris9");
}

#[test]
fn a_mistake_in_the_node_table_is_named() {
    let site = site_with("");
    site.kill("node1");
    let whole = site.read("node1/qorum.toml");
    for (line, named) in [
        ("prologue = 'relative'", "node.prologue"),
        ("tmp_limit = 'lots'", "is not a size"),
        ("health_interval = '0'", "node.health_interval"),
        ("gpus = [{ uuid = 'a,b', devices = [] }]", "node.gpus.uuid"),
        ("scratch_local.path = '/x'", "unknown field `path`"),
    ] {
        site.write("node1/qorum.toml", format!("{whole}{line}\n"));
        assert_says(&site.refused("qorum mom --config node1/qorum.toml").1, named);
    }
}
