//! Two heads show one viewer.

use qorum_integration_tests::{Cluster, Sandbox, eventually};
use serde_json::Value;

use super::{Monitor, curl, ids_in, url_in};

#[test]
fn either_head_answers_and_the_charts_outlast_a_failover_and_a_restart() {
    let cluster = Cluster::with_failover(&Sandbox::default(), "");
    let (leader, monitor) = (cluster.await_leader(), Monitor::new(&cluster));
    let other = if leader == "head1" { "head2" } else { "head1" };
    cluster.ok("qsub -h -- /bin/true");
    curl(&cluster, &format!("-c jar '{}'", cluster.ok("qorum view")));
    let mut urls = Vec::new();
    eventually("the heads know of each other's viewers", || {
        let session = curl(&cluster, &format!("-b jar {}/api/v1/session", monitor.url)).1;
        let session: Value = serde_json::from_str(&session).unwrap_or_default();
        urls = session["links"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| url_in(it.as_str().unwrap()))
            .collect();
        urls.len() == 2
    });
    let standby = monitor.at(urls.iter().find(|url| **url != monitor.url).unwrap());
    assert_eq!(standby.ids(""), "1");
    let head = format!("-I -H 'Authorization: Bearer {}' {}/metrics", standby.token, standby.url);
    eventually("it answers a HEAD", || curl(&cluster, &head).0 == 200);
    let cursor = standby.get("changes")["cursor"].take();

    // The last point is the present, and no sample.
    let first =
        monitor.await_that("series?node=node01", |series| series["times"][1].is_i64())["times"][0].take();
    eventually("the other head has saved the sample", || {
        let file = cluster.folder_of(other).join("data/server/charts");
        cluster.run(&format!("grep -q node01 {}", file.display())).code == Some(0)
    });
    let paused = cluster.pause(&leader);
    cluster.await_status("the other head leads", |status| status["leader"] == other);
    let changes = standby.get(&format!("changes?since={}", cursor.as_str().unwrap()));
    assert_eq!((ids_in(&changes), &changes["reset"]), ("1".into(), &true.into()));
    for _ in ["from the first leader", "from its own disk"] {
        let series = standby.get("series?node=node01");
        assert_eq!([&series["times"][0], &series["free_cpus"][0]], [&first, &4.into()]);
        cluster.kill(other);
    }
    drop(paused);
    assert_eq!(monitor.ids(""), "1");
}

#[test]
fn history_is_searched_across_the_ids_that_a_recovery_skips() {
    let sandbox = Sandbox::default();
    let cluster = Cluster::start_in(&sandbox, "dir");
    cluster.ok("qsub -W block=true -- /bin/true");
    cluster.stop();
    sandbox.ok("qorum recover --yes --config dir/head1/qorum.toml");
    let cluster = Cluster::start_in(&sandbox, "dir");
    let later = cluster.ok("qsub -h -- /bin/true | cut -d . -f 1");
    cluster.ok(&format!("qdel {later}"));
    assert!(later.len() > 6, "{later}");
    assert_eq!(Monitor::new(&cluster).ids("scope=all"), format!("{later} 1"));
}
