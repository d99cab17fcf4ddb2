//! Links, cookies, tokens and TLS, and what each user may see.

use qorum_common::{clock, identity::Authority};
use qorum_integration_tests::{Cluster, Site, Terminal, as_user, assert_says, eventually, this_user};
use qorum_proto::{Caller, Grant};

use super::{Monitor, curl, url_in};

const CALLS: [&str; 9] = [
    "session",
    "overview",
    "jobs?scope=all",
    "jobs?scope=all&format=csv",
    "changes",
    "users",
    "nodes",
    "series",
    "plan",
];

#[test]
fn nothing_is_served_without_a_cookie_from_a_whole_and_fresh_link() {
    let cluster = Cluster::start();
    let link = cluster.ok("qorum view");
    let url = url_in(&link);
    let calls = CALLS.iter().chain(&["openapi.json"]).map(|call| format!("/api/v1/{call}"));
    let paths: Vec<_> =
        calls.chain(["/", "/jobs", "/assets/viewer.js", "/metrics"].map(String::from)).collect();

    let key = cluster.ok(&format!("cat {}/data/tls/ca.key; echo .", cluster.folder_of("head1").display()));
    let signer = qorum_server::viewer::Signer::new(key.trim_end_matches('.').as_bytes());
    let caller = Some(Caller { user: this_user().name, ..Caller::default() });
    let aged = |age| {
        signer.link(
            &url,
            Grant { caller: caller.clone(), generation: 0, expires: i64::MAX / 2 },
            clock::now() - age,
        )
    };
    assert_eq!(curl(&cluster, &aged(0)).0, 303);
    let other =
        Authority::generate(1).map(|it| qorum_server::viewer::Signer::new(it.key_pem().as_bytes())).unwrap();
    let foreign = other.link(
        &url,
        Grant { caller: caller.clone(), generation: 0, expires: i64::MAX / 2 },
        clock::now(),
    );
    for bad in [
        aged(301),
        foreign,
        link.replace("pass=C", "pass=D"),
        link[..link.len() - 1].into(),
        format!("{url}/enter"),
    ] {
        let (status, page) = curl(&cluster, &format!("-c jar '{bad}'"));
        assert_eq!((status, page.contains("qorum view")), (401, true), "{bad}");
    }
    for path in &paths {
        let (status, body) = curl(&cluster, &format!("-b jar '{url}{path}'"));
        assert_eq!((status, body.contains("qorum view")), (401, true), "{path}");
    }

    assert_eq!(curl(&cluster, &format!("-c jar '{link}'")).0, 303);
    for path in &paths {
        assert_eq!(curl(&cluster, &format!("-b jar --compressed '{url}{path}'")).0, 200, "{path}");
        assert_eq!(curl(&cluster, &format!("-b jar -X POST '{url}{path}'")).0, 405, "{path}");
    }
}

#[test]
fn a_browser_is_given_the_link_in_a_private_file() {
    let cluster = Cluster::start();
    cluster.write(
        "browser",
        "#!/bin/sh\n{ stat -c %a \"$1\"; cat \"$1\"; echo; } > opening; mv opening opened\n",
    );
    cluster.ok("chmod +x browser");
    let terminal = Terminal::start(&cluster, "XDG_RUNTIME_DIR=$PWD BROWSER=./browser qorum view; read -r _");
    let opened = cluster.await_file("opened");
    assert!(opened.starts_with("600\n"), "{opened}");
    terminal.expect(opened.split("url=").nth(1).unwrap().split('"').next().unwrap());
}

#[test]
fn a_token_outlasts_a_restart_and_works_until_it_is_revoked() {
    let cluster = Cluster::start();
    let monitor = Monitor::new(&cluster);
    assert_says(&cluster.refused("qorum token --name monitor").1, "you have a token named");
    assert_says(&cluster.refused("qorum token create --days 0").1, "from 1 to 3650 days");
    assert_says(&cluster.refused("qorum token revoke other").1, "has no token named");
    assert_eq!(cluster.run(&format!("grep -rF {} dir", monitor.token)).stdout, "");
    cluster.kill("head1");
    assert_eq!(monitor.get("session")["links"], serde_json::json!([]));
    assert_eq!(cluster.ok("qorum token list | awk 'NR > 1 {print $1}'"), "monitor");
    cluster.ok("qorum token revoke monitor");
    assert_eq!([monitor.call("jobs").0, monitor.fetch("/metrics").0], [401, 401]);
}

#[test]
fn a_site_serves_it_with_its_certificate_and_revoking_a_host_ends_what_was_made_there() {
    let site = Site::with(&[]);
    assert_says(&site.refused("qorum view").1, "this cluster has no viewer");
    let address = site.new_address();
    site.kill("head1");
    site.configure("head1", &format!("[viewer]\nlisten = '{address}'"));
    site.configure(
        "head1",
        &format!("certificate = {:?}\nkey = {:?}", site.path("site.pem"), site.path("site.key")),
    );
    assert!(!site.try_start("head1") || site.await_end("head1").contains("viewer"));
    assert_says(&site.log("head1"), "site.pem, the `viewer.certificate`");
    site.ok(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=viewer -addext subjectAltName=IP:127.0.0.1 \
             -keyout site.key -out site.pem 2>&1",
    );
    site.start("head1");

    let link = site.ok("qorum view");
    assert!(link.starts_with(&format!("https://{address}/enter?")), "{link}");
    assert_says(&curl(&site, &format!("--cacert site.pem -i -c jar '{link}'")).1, "; Secure");
    let token = format!("-H 'Authorization: Bearer {}'", site.ok("qorum token --name monitor"));
    let statuses = || {
        ["-b jar", &token]
            .map(|it| curl(&site, &format!("--cacert site.pem {it} https://{address}/metrics")).0)
    };
    eventually("both work", || statuses() == [200, 200]);
    assert_eq!(curl(&site, &format!("{token} http://{address}/metrics")).0, 0);
    site.ok("qorum revoke login --config head1/qorum.toml");
    assert_eq!(statuses(), [401, 401]);
}

#[test]
#[ignore = "needs root"]
fn a_user_reaches_nothing_that_qstat_hides() {
    let cluster = Cluster::start();
    let [alice, bob] = ["alice", "bob"].map(as_user);
    let submit = |options: &str| cluster.ok(&format!("{alice} qsub -N hush -v KEY=secret {options}"));
    submit("-W block=true -- /bin/true");
    cluster.await_state(&submit("-l walltime=300 -- /bin/sleep 300"), "R");
    submit("-l ncpus=4 -- /bin/true");
    let [own, other] = [&alice, &bob].map(|user| Monitor::of(&cluster, user));
    let of_jobs = ["jobs/1", "jobs/2", "jobs/3", "jobs/3/outlook"];
    let everything =
        |monitor: &Monitor| CALLS.iter().chain(&of_jobs).map(|call| monitor.call(call).1).collect::<String>();
    assert_says(&own.call("jobs/2").1, "KEY=secret");
    assert!(everything(&other).contains("hush") && !everything(&other).contains("secret"));

    cluster.ok("qmgr -c 'set server query_other_jobs = false'");
    let seen = everything(&other);
    assert!(!seen.contains("hush") && !seen.contains("alice"), "{seen}");
    assert_eq!(of_jobs[..3].iter().map(|call| other.call(call).0).collect::<Vec<_>>(), [403; 3]);
    assert_eq!([own.ids("scope=all"), other.ids("scope=all&user=alice")], ["3 2 1", ""]);
    cluster.ok("qmgr -c 'set server operators = bob@*'");
    assert_eq!(other.ids("scope=all"), "3 2 1");

    assert!(!cluster.ok(&format!("{bob} qorum token list")).contains("alice"));
    assert_says(
        &cluster.refused(&format!("{bob} qorum token revoke monitor --user alice")).1,
        "needs a manager",
    );
    cluster.ok("qorum token revoke monitor --user alice");
    cluster.ok("qmgr -c 'set server acl_user_enable = true, acl_users = alice'");
    assert_eq!([own.call("jobs").0, other.call("jobs").0], [401, 403]);
}
