//! `qorum init`, `invite`, `join` and `certify`.

use qorum_integration_tests::{Site, eventually};

use super::*;

#[test]
fn hosts_join_one_by_one_and_a_late_head_has_everything() {
    let site = Site::with(&["node1"]);
    let finished = site.submit("finished", "-v WORD=history", "exit 4");
    assert_eq!(site.exit_status(&finished), 4);
    let held = submit_held(&site, "early", 0);
    assert_eq!(held, "2.site");
    let before = [&finished, &held].map(|id| site.job(id));

    site.add("head2");
    site.add("witness");
    assert_eq!(members(&site.status()), "head1:leader head2:follower witness:follower");
    assert_eq!(site.ok("ls */data/tls/ca.key"), "head1/data/tls/ca.key\nhead2/data/tls/ca.key");
    assert_eq!(site.ok("stat -c %a */data/{tls,server} | sort -u"), "700");
    assert_eq!(site.ok("stat -c %a node1/data"), site.ok("stat -c %a node1"), "users fetch output there");

    site.kill("head1");
    assert_eq!([&finished, &held].map(|id| site.job(id)), before);
    run_held(&site, "early", &held);
    site.add("node2");
}

#[test]
fn a_token_may_be_an_argument_or_come_wrapped_on_standard_input() {
    let site = Site::with(&[]);
    let token = site.ok(&site.invite("login2"));
    let lines: Vec<&str> = token.as_bytes().chunks(72).map(|line| str::from_utf8(line).unwrap()).collect();
    site.write("mailed", format!("\u{feff}  {}\r\n\r\n", lines.join("\r\n  ")));
    for command in [&format!("qorum join {token}"), "qorum join - <mailed"] {
        site.ok("rm -rf login2");
        assert_says(&site.set_up(command, "login2"), "Start it with: qorum login --config login2/qorum.toml");
        site.start("login2");
        assert_says(&site.ok("QORUM_SOCKET=login2/run/relay.sock qstat -Q"), "workq");
        site.kill("login2");
    }
}

#[test]
fn a_bad_token_is_refused_and_changes_nothing() {
    let (site, other) = (Site::with(&[]), Site::with(&[]));
    let join = |token: &str, host| format!("qorum join '{token}' {}", site.place(host));
    let brief = site.ok(&format!("{} --valid 1", site.invite("node1")));
    let token = site.ok(&site.invite("node1"));
    for cut in [0, 1, token.len() / 2, token.len() - 2] {
        assert_refused(&site, &join(&token[..cut], "node1"), "not a whole token");
    }
    assert_refused(&site, &format!("{} --valid 0", site.invite("node1")), "--valid");
    assert_refused(&site, "qorum invite node node1 --config login/qorum.toml", "only a head");
    assert!(!site.path("node1").exists());

    let fingerprint = "cat head1/data/tls/* login/data/tls/* | cksum";
    let before = site.ok(fingerprint);
    assert_refused(&site, &join(&other.ok(&other.invite("head1")), "head1"), "for another cluster");
    assert_refused(&site, &join(&token, "login"), "this host is login login");
    assert_refused(&site, &format!("qorum init --name head1 {}", site.place("head1")), "set up already");
    assert_eq!(site.ok(fingerprint), before);

    eventually("the token expires", || site.run(&join(&brief, "login")).stderr.contains("token expired"));
    site.kill("head1");
    assert_refused(&site, &join(&token, "node1"), "no head issued a certificate");
    assert!(!site.path("node1").exists());
}

#[test]
fn a_server_cannot_take_anothers_address_and_can_try_again() {
    let site = Site::with(&[]);
    let taken = config_of(&site, "head1").server.listen;
    let free = site.new_address();
    let join = |address| {
        let folders = "--config head2/qorum.toml --data-dir head2/data --run-dir head2/run";
        format!("{} | qorum join - {folders} --listen {free} --address {address}", site.invite("head2"))
    };
    assert_refused(&site, &join(&taken), "is the address of head1");
    site.ok(&join(&free));
    site.start("head2");
    assert_eq!(site.await_in_step("head2")["address"], free);
}

#[test]
fn certified_hosts_need_no_token() {
    let site = Site::with(&[]);
    let (first, second) = (config_of(&site, "head1").server.listen, site.new_address());
    let heads =
        format!("{{ name = 'head1', address = '{first}' }}, {{ name = 'head2', address = '{second}' }}");
    for (role, host) in [("node", "node1"), ("head", "head2")] {
        let certify = format!("qorum certify {role} {host} --config head1/qorum.toml --out {host}/data/tls");
        site.ok(&certify);
        assert_refused(&site, &certify, "exists");
        let folder = site.path(host).display().to_string();
        let file = format!("data_dir = '{folder}/data'\nrun_dir = '{folder}/run'\nheads = [{heads}]\n");
        let node = format!("[node]\nlisten = '{}'\nscratch_shm.size = '0'\n", site.new_address());
        site.write(&format!("{host}/qorum.toml"), format!("{file}[server]\nlisten = '{second}'\n{node}"));
    }
    assert!(!site.path("node1/data/tls/ca.key").exists());
    assert_refused(&site, "qorum server --config node1/qorum.toml", "is for `qorum mom`");
    assert_refused(&site, "qorum resync --config node1/qorum.toml", "only a head or a witness");
    site.ok("qorum resync --config head2/qorum.toml");
    site.start("head2");
    site.await_in_step("head2");
    site.start("node1");
    site.start_gated("job").finish(0);
    site.ok("qorum invite node node2 --config head2/qorum.toml");
}

#[test]
fn five_servers_outlive_any_two() {
    let site = Site::with(&["head2", "head3", "head4", "witness"]);
    assert_says(&site.ok("qorum status"), "survives the loss of any 2 servers");
    let ids = site.under_submissions("-h -- /bin/true", || {
        site.kill("head1");
        site.kill("head2");
    });
    assert_eq!(site.ok("qselect"), ids.join("\n"));
}
