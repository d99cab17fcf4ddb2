//! Who may reach a running job, and a node's port.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use qorum_common::{
    config::Config,
    frame,
    identity::{Authority, Credentials, Identity, NODE_DNS_NAME, Role},
};
use qorum_integration_tests::{as_user, this_user};
use qorum_proto::{Call, Task, Traffic, call, traffic};
use tokio::io::AsyncWriteExt;

use super::*;

fn config_of(site: &Site, host: &str) -> Config {
    Config::load(&site.path(format!("{host}/qorum.toml"))).unwrap()
}

fn touch(site: &Site, job: &str, user: &str) -> Call {
    let arguments = vec!["touch".into(), site.path("touched").display().to_string().into()];
    let task = Task { arguments, is_detached: true, ..Task::default() };
    Call { job: job.into(), user: user.into(), kind: Some(call::Kind::Task(task)), ..Call::default() }
}

/// The node's first answer, if it gives any.
fn dial(site: &Site, credentials: &Credentials, call: &Call) -> Option<traffic::Kind> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let stream = tokio::net::TcpStream::connect(config_of(site, "node1").node.listen()).await.unwrap();
        let mut stream =
            credentials.connector().unwrap().connect(NODE_DNS_NAME.try_into().unwrap(), stream).await.ok()?;
        stream.write_all(&frame::encode(call)).await.ok()?;
        frame::receive::<Traffic>(&mut stream, 1 << 20).await.ok()?.kind
    })
}

#[test]
fn a_nodes_port_acts_only_for_the_jobs_owner_on_a_host_of_the_cluster() {
    let site = Site::with(&["node1", "login2"]);
    let job = site.start_gated("job");
    let own = |host| Credentials::load(&config_of(&site, host).tls_dir()).unwrap();
    let call = touch(&site, &job.id, &this_user().name);

    let mut plain = TcpStream::connect(config_of(&site, "node1").node.listen()).unwrap();
    plain.write_all(&frame::encode(&call)).unwrap();
    let _ = plain.read_to_end(&mut Vec::new());
    let (login, lifetime) =
        (Identity { role: Role::Login, host: "login".into() }, std::time::Duration::from_secs(600));
    let foreign = Authority::generate(own("login").certificate.cluster).unwrap();
    let forged = foreign.issue(&foreign.terms(login.clone(), 0, lifetime)).unwrap();
    assert_eq!(dial(&site, &Credentials { ca_pem: own("login").ca_pem, ..forged }, &call), None);
    let authority = Authority::load(&config_of(&site, "head1").tls_dir(), &own("head1")).unwrap().unwrap();
    let mut invitation = authority.terms(login, 0, lifetime);
    invitation.is_invitation = true;
    assert_eq!(dial(&site, &authority.issue(&invitation).unwrap(), &call), None);
    let answer = dial(&site, &own("login"), &touch(&site, &job.id, "someone"));
    assert_eq!(answer, Some(traffic::Kind::Refusal("only its owner may call a job".into())));
    site.ok("qorum revoke login2");
    eventually("the node knows", || dial(&site, &own("login2"), &touch(&site, &job.id, "someone")).is_none());
    assert!(!site.path("touched").exists());

    assert!(matches!(dial(&site, &own("login"), &call), Some(traffic::Kind::Accepted(_))));
    eventually("the task runs", || site.path("touched").exists());
    job.finish(0);
}

#[test]
#[ignore = "needs root"]
fn nobody_but_its_owner_can_peek_at_a_job_or_enter_it() {
    let cluster = Cluster::start();
    let [alice, bob] = ["alice", "bob"].map(as_user);
    let id = cluster.ok(&format!("{alice} qsub -- sh -c 'echo secret; sleep 300'"));
    eventually("its owner sees it", || cluster.run(&format!("{alice} qpeek {id}")).stdout == "secret\n");
    assert_eq!(cluster.ok(&format!("{alice} qorum attach {id} id -un </dev/null")), "alice");
    let folder = cluster.ok(&format!("{alice} qorum attach {id} printenv QORUM_JOB_FOLDER </dev/null"));
    let as_if_inside = format!("env PBS_JOBID={id} QORUM_JOB_FOLDER={folder} pbs_tmrsh node01 id");
    for command in [format!("qpeek {id}"), format!("qorum attach {id} id"), as_if_inside] {
        for other in [bob.as_str(), ""] {
            assert_says(&cluster.refused(&format!("{other} {command} </dev/null")).1, "only its owner");
        }
    }
}

#[test]
#[ignore = "needs root and pamtester"]
fn the_pam_rule_admits_only_users_with_a_job_on_the_node() {
    let cluster = Cluster::start();
    let rule = include_str!("../../../examples/pam/qorum")
        .replace("/usr/local/bin/qorum", &cluster.ok("command -v qorum"))
        .replace("/etc/qorum", &cluster.folder_of("node01").to_string_lossy());
    cluster.ok("mkdir pam.d && echo 'account include qorum' >pam.d/sshd");
    cluster.write("pam.d/qorum", rule);
    let admits = |user: &str| {
        cluster
            .run(&format!(
                "unshare --mount sh -c 'mount --bind pam.d /etc/pam.d && pamtester sshd {user} acct_mgmt'"
            ))
            .code
            == Some(0)
    };
    assert!(admits("root") && !admits("alice"));
    let id = cluster.ok(&format!("{} qsub -- sleep 300", as_user("alice")));
    eventually("she is admitted", || admits("alice"));
    assert!(!admits("bob"));
    cluster.ok(&format!("qdel {id}"));
    cluster.await_state(&id, "F");
    assert!(!admits("alice"));
}
