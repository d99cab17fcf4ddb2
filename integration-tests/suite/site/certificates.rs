//! Renewal, expiry and revocation.

use qorum_integration_tests::{Site, eventually};

use super::*;

/// Every certificate lasts ten seconds.
fn hurried_site(others: &[&str]) -> Site {
    let site = Site::default();
    let hurry = |head| site.configure(head, "certificate_lifetime = '10'");
    site.set_up("qorum init --name head1", "head1");
    hurry("head1");
    site.start("head1");
    site.add("login");
    for host in others {
        site.set_up(&format!("{} | qorum join -", site.invite(host)), host);
        if host.starts_with("head") {
            hurry(host);
        }
        site.start(host);
    }
    site
}

#[test]
fn every_role_renews_its_certificate_and_nobody_notices() {
    let site = hurried_site(&["head2", "witness", "node1"]);
    site.await_whole();
    let (job, term) = (site.start_gated("throughout"), site.status()["term"].take());
    eventually("the first head takes up the shorter lifetime", || {
        let own = credentials_of(&site, "head1").certificate;
        own.expires - own.issued == 10
    });
    let hosts = ["head1", "head2", "witness", "node1", "login"];
    let first = hosts.map(|host| credentials_of(&site, host));
    let ids = site.under_submissions("-h -- /bin/true", || {
        eventually("every first certificate is replaced and has expired", || {
            let is_replaced =
                |(host, old): (&&str, &Credentials)| credentials_of(&site, host).host_pem != old.host_pem;
            hosts.iter().zip(&first).all(is_replaced) && first.iter().all(|old| old.certificate.has_expired())
        });
    });
    assert_eq!(site.ok("qselect -s H"), ids.join("\n"));
    assert_eq!(site.status()["term"], term);
    assert_eq!(site.log("head1").matches("node connected").count(), 1);
    assert!(!site.path("witness/data/tls/ca.key").exists());

    // Every connection that the failover needs is made with a renewed certificate.
    site.kill("head1");
    job.finish(3);
}

#[test]
fn an_expired_certificate_is_shown_and_refused_until_the_host_joins_again() {
    let site = hurried_site(&["node1"]);
    site.await_up("node1");
    site.kill("node1");
    site.await_status("the lapse is shown", |status| status["trouble"].to_string().contains("node1 has not"));
    site.kill("head1");
    eventually("the certificates expire", || {
        ["head1", "node1", "login"].iter().all(|host| credentials_of(&site, host).certificate.has_expired())
    });

    // A head needs no help.
    site.start("head1");
    site.start("node1");
    eventually("the node says why", || site.log("node1").contains("has expired: it needs `qorum join`"));
    let through_head = "QORUM_SOCKET=head1/run/relay.sock";
    assert_says(&site.ok(&format!("{through_head} pbsnodes node1")), "down");
    for host in ["login", "node1"] {
        let said = site.ok(&format!("{} | qorum join - --config {host}/qorum.toml", site.invite(host)));
        assert_says(&said, "Restart it");
        site.kill(host);
        site.start(host);
    }
    site.start_gated("after").finish(0);
}

#[test]
fn a_revoked_host_is_shut_out_at_once_until_it_is_invited_again() {
    let site = Site::with(&["node1", "login2"]);
    let job = site.start_gated("throughout");
    let list = "QORUM_SOCKET=login2/run/relay.sock qselect";
    assert_eq!(site.ok(list), job.id);
    let old_token = site.ok(&site.invite("login2"));
    assert_refused(&site, "qorum revoke head1", "`qorum remove head1` first");

    site.ok("qorum revoke login2; qorum revoke node1");
    assert_refused(&site, list, "certificate is revoked");
    eventually("the node's link ends", || site.is_down("node1"));
    assert_refused(&site, &format!("qorum join {old_token} --config login2/qorum.toml"), "revoked");
    site.kill("head1");
    site.start("head1");
    assert_eq!(site.status()["revoked"], serde_json::json!(["login2", "node1"]));
    assert_refused(&site, list, "certificate is revoked");

    for host in ["login2", "node1"] {
        site.kill(host);
        site.ok(&format!("{} | qorum join - --config {host}/qorum.toml", site.invite(host)));
        site.start(host);
    }
    assert_eq!(site.ok(list), job.id);
    job.finish(2);
}
