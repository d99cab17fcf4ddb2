//! `qorum doctor`.

use std::net::TcpListener;

use qorum_integration_tests::{as_user, eventually, this_user};

use super::*;

/// Each finding as `level subject: found -> mend`, and the exit status agrees with them.
#[track_caller]
fn examine(site: &Site, prefix: &str, host: &str, options: &str) -> String {
    let outcome = site.run(&format!("{prefix} qorum doctor --json --config {host}/qorum.toml {options}"));
    let findings: Vec<Value> = serde_json::from_str(&outcome.stdout).unwrap();
    let has_fault = findings.iter().any(|finding| finding["level"] == "fault");
    assert_eq!(outcome.code, Some(has_fault.into()), "{outcome:?}");
    let line = |finding: &Value| {
        let text = |key: &str| finding[key].as_str().unwrap_or_default();
        assert_eq!(text("mend").is_empty(), text("level") == "ok", "{finding}");
        format!("{} {}: {} -> {}\n", text("level"), text("subject"), text("found"), text("mend"))
    };
    findings.iter().map(line).collect()
}

fn doctor(site: &Site, host: &str) -> String {
    examine(site, "", host, "")
}

#[test]
fn a_sound_site_has_no_fault_and_is_not_disturbed() {
    let site = Site::with(&["head2", "witness", "node1"]);
    site.await_whole();
    let job = site.start_gated("job");
    for host in ["head1", "witness", "login", "node1"] {
        let found = doctor(&site, host);
        assert!(!found.contains("fault "), "{found}");
        for expected in
            ["ok port: head2", "ok clock", "ok certificate", "ok nodes", "survives the loss of any one"]
        {
            assert_says(&found, expected);
        }
    }
    assert_says(&doctor(&site, "node1"), &format!("ok users: known here: {}", this_user().name));
    assert_says(
        &site.ok("qorum doctor --config node1/qorum.toml"),
        "ok       daemon       qorum mom answers",
    );
    job.finish(3);
    assert_eq!(site.output_of("later", "", "echo delivered").trim_end(), "delivered");
}

#[test]
fn it_names_a_dead_server_a_dead_node_and_a_port_that_is_taken() {
    let site = Site::with(&["head2", "witness", "node1"]);
    site.await_whole();
    site.kill("head2");
    site.kill("node1");
    let _squatter = TcpListener::bind(config_of(&site, "head2").server.listen).unwrap();
    let found = doctor(&site, "head2");
    assert_says(&found, "fault daemon: qorum server is not running -> systemctl start qorum-server");
    assert_says(&found, "fault port: it cannot listen on");
    drop(_squatter);
    assert_says(&doctor(&site, "login"), "fault port: head2 does not answer at 127.0.0.1:");
    eventually("the node is named", || doctor(&site, "login").contains("warning nodes: down: node1"));

    site.kill("witness");
    eventually("the leader is missed", || doctor(&site, "login").contains("fault cluster: no server leads"));
}

#[test]
fn it_names_what_is_wrong_with_a_hosts_files() {
    let site = Site::with(&[]);
    site.write("a-file", "");
    let (good, bad) = (site.path("scratch"), site.path("a-file/scratch"));
    site.add_with(
        "node1",
        &format!("scratch_local = {{ root = {good:?} }}\nscratch_ssd = {{ root = {bad:?} }}"),
    );
    site.ok("chmod 755 node1/data/tls");
    let found = examine(&site, "", "node1", "--user no-such-user");
    assert_says(&found, &format!("scratch: scratch_local in {} has", good.display()));
    assert_says(&found, "fault scratch: scratch_ssd is set, but the MOM does not offer it");
    assert_says(&found, "fault certificate: other users can enter");
    assert_says(&found, "fault users: unknown here: no-such-user");
    assert_says(&doctor(&site, "absent"), "fault set-up: cannot use the configuration absent/qorum.toml");

    site.ok("qmgr -c 'set server query_other_jobs = false'");
    assert_says(&doctor(&site, "node1"), "warning users: query_other_jobs may hide");

    site.ok("qorum revoke node1");
    assert_says(&doctor(&site, "node1"), "this host's certificate is revoked");
    site.ok("qorum check --config node1/qorum.toml");
    site.configure("node1", "open_files = 0");
    assert_refused(&site, "qorum check --config node1/qorum.toml", "`node.open_files`: give at least 1");
}

#[test]
#[ignore = "needs root, and faketime"]
fn it_finds_a_wrong_clock_a_name_that_does_not_resolve_a_full_disk_and_an_unknown_owner() {
    let site = Site::with(&["node1"]);
    let at = |offset| examine(&site, &format!("faketime --exclude-monotonic -f {offset}"), "node1", "");
    assert_says(&at("+10"), "warning clock: this host is 10 s ahead of the leader");
    assert_says(&at("-90"), "fault clock: this host is 90 s behind the leader");
    assert_says(&at("+80d"), "warning certificate: it ends at");
    assert_says(&at("+100d"), "fault certificate: it ended at");

    site.ok(&format!("{} qsub -h -- /bin/true; grep -v ^alice: /etc/passwd >passwd", as_user("alice")));
    site.write(
        "apart",
        "mount --bind passwd /etc/passwd && mount -t tmpfs -o size=1m full node1/data/tmp &&
                         head -c 1m /dev/zero >node1/data/tmp/fill && exec \"$@\"",
    );
    let found = examine(&site, "unshare --mount sh apart", "node1", "");
    assert_says(&found, "fault users: unknown here: alice");
    assert_says(&found, "fault disk: tmp_dir in");

    site.ok("rm login/data/cluster && sed -i s/127.0.0.1/head1.invalid/ login/qorum.toml");
    site.kill("login");
    assert_says(&examine(&site, "unshare --net", "login", ""), "fault name: head1.invalid:");
}
