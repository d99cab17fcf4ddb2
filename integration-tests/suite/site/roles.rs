//! What each role's certificate can do at a head's port, and whose rights count from where.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use prost::Message;
use qorum_common::identity::{Authority, Key};
use qorum_integration_tests::{Site, eventually};
use qorum_proto::{
    Administer, End, EnlistRequest, EnrolRequest, Forwarded, Hello, Invitation, Manage, NodeFacts, Program,
    RaftMessages, Reply, Reports, Request, RunId, Setting, SnapshotPiece, Stamp, Submit, WatchRequest,
    administer::Kind, request::Body,
};
use tokio_stream::{StreamExt, once};
use tonic::{Code, Status};

use super::*;

fn certified(site: &Site, role: &str, host: &str) -> Credentials {
    site.ok(&format!("rm -rf tls; qorum certify {role} {host} --config head1/qorum.toml --out tls"));
    Credentials::load(&site.path("tls")).unwrap()
}

fn invited(site: &Site, role: &str) -> Credentials {
    let token = site.ok(&format!("qorum invite {role} guest --config head1/qorum.toml"));
    let invitation = Invitation::decode(&BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()[..]).unwrap();
    Credentials::from_pem(invitation.ca_pem, invitation.host_pem).unwrap()
}

fn hello() -> Reports {
    let facts = Some(NodeFacts { ncpus: 1, mem_bytes: 1 << 30, ..NodeFacts::default() });
    Reports { hello: Some(Hello { facts, ..Hello::default() }), ..Reports::default() }
}

/// The calls that get past the check of the certificate.
async fn allowed_calls(mut head: heads::Client) -> String {
    let public_key = Key::generate().unwrap().public().to_vec().into();
    let enrolled = head.enrol(EnrolRequest { public_key }).await.map(tonic::Response::into_inner);
    let has_key = enrolled.as_ref().is_ok_and(|enrolled| !enrolled.authority_key_pem.is_empty());
    let calls: [(&str, Option<Status>); 7] = [
        ("watch", head.watch(WatchRequest {}).await.err()),
        ("call", head.call(Forwarded::default()).await.err()),
        ("link", head.link(once(hello())).await.err()),
        ("raft", head.raft(once(RaftMessages::default())).await.err()),
        ("install", head.install(once(SnapshotPiece::default())).await.err()),
        ("enlist", head.enlist(EnlistRequest { id: 1, address: "no port".into() }).await.err()),
        (if has_key { "enrol+key" } else { "enrol" }, enrolled.err()),
    ];
    let is_let_in = |refusal: &Option<Status>| match refusal.as_ref().map(Status::code) {
        None | Some(Code::FailedPrecondition) => true,
        Some(Code::PermissionDenied) => false,
        Some(_) => panic!("{refusal:?}"),
    };
    calls
        .iter()
        .filter(|(_, refusal)| is_let_in(refusal))
        .map(|(call, _)| *call)
        .collect::<Vec<_>>()
        .join(" ")
}

#[tokio::test]
async fn each_role_makes_only_its_own_calls_and_an_invitation_only_enrols() {
    let site = Site::with(&[]);
    for (role, with_certificate, with_invitation) in [
        ("login", "watch call enrol", "enrol"),
        ("node", "watch call link enrol", "enrol"),
        ("witness", "watch call raft install enlist enrol", "enrol"),
        ("head", "watch call raft install enlist enrol+key", "enrol+key"),
    ] {
        let (certificate, invitation) = (certified(&site, role, "guest"), invited(&site, role));
        assert_eq!(allowed_calls(dial(&site, "head1", &certificate)).await, with_certificate, "{role}");
        assert_eq!(allowed_calls(dial(&site, "head1", &invitation)).await, with_invitation, "{role}");
        site.ok("qorum revoke guest");
        for revoked in [certificate, invitation] {
            assert_eq!(allowed_calls(dial(&site, "head1", &revoked)).await, "", "{role}");
        }
    }
    assert_eq!(members(&site.status()), "head1:leader");
}

#[tokio::test]
async fn an_expired_certificate_is_turned_away() {
    let site = Site::with(&[]);
    let own = credentials_of(&site, "head1");
    let authority = Authority::load(&site.path("head1/data/tls"), &own).unwrap().unwrap();
    let mut terms = credentials_of(&site, "login").certificate;
    terms.expires = terms.issued - 1;
    let public_key = Key::generate().unwrap().public().to_vec().into();
    dial(&site, "head1", &authority.issue(&terms).unwrap())
        .enrol(EnrolRequest { public_key })
        .await
        .unwrap_err();
}

#[tokio::test]
async fn a_server_speaks_and_a_node_reports_only_for_itself() {
    let site = Site::with(&["node1"]);
    let witness = certified(&site, "witness", "guest");
    let stamp = Some(Stamp { cluster: witness.certificate.cluster, epoch: 1, term: 9 });
    let as_head1 = RaftMessages { stamp, from: 1, ..RaftMessages::default() };
    let refusal = dial(&site, "head1", &witness).raft(once(as_head1)).await.unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);

    let job = site.start_gated("elsewhere");
    let run = Some(RunId { sequence: 1, index: None, number: 1 });
    let ended = Reports { ends: vec![End { run, exit_status: 9, ..End::default() }], ..Reports::default() };
    let reports = tokio_stream::iter([hello(), ended]).chain(tokio_stream::pending());
    let mut other = dial(&site, "head1", &certified(&site, "node", "node2"));
    let mut orders = other.link(reports).await.unwrap().into_inner();
    while orders.message().await.unwrap().unwrap().orders.is_empty() {}
    eventually("the other node is known", || site.run("pbsnodes node2").code == Some(0));
    job.finish(0);
}

/// What a user of a host may do, as its relay would ask it.
async fn rights(mut head: heads::Client, user: &str) -> String {
    let program = Some(Program { arguments: vec!["/bin/true".into()], ..Program::default() });
    let settings = vec![Setting { attribute: "comment".into(), value: "hello".into(), ..Setting::default() }];
    let object = qorum_proto::Object::Server.into();
    let order = |kind| Body::Administer(Administer { kind: Some(kind) });
    let mut granted = Vec::new();
    for (right, body) in [
        ("status", order(Kind::Status(Default::default()))),
        ("submit", Body::Submit(Submit { program, workdir: "/".into(), ..Submit::default() })),
        ("manage", Body::Manage(Manage { object, settings, ..Manage::default() })),
        ("backup", order(Kind::Backup(Default::default()))),
        ("handover", order(Kind::HandOver("head1".into()))),
        ("remove", order(Kind::Remove("absent".into()))),
        ("revoke", order(Kind::Revoke("absent".into()))),
    ] {
        let request =
            Request { id: fastrand::u64(..), body: Some(body), ..Request::default() }.encode_to_vec().into();
        let uid = if user == "root" { 0 } else { 1000 };
        let call = Forwarded { uid, user: user.into(), group: "users".into(), request, ..Default::default() };
        let answer = head.call(call).await.unwrap().into_inner().message().await.unwrap().unwrap();
        let refusals = Reply::decode(answer.reply).unwrap().refusals;
        if refusals.iter().all(|refusal| refusal.advice.contains("is not a server")) {
            granted.push(right);
        }
    }
    granted.join(" ")
}

#[tokio::test]
async fn rights_depend_on_the_user_and_the_role_of_the_host() {
    const USER: &str = "status submit";
    const MANAGER: &str = "status submit manage";
    let site = Site::with(&[]);
    site.ok("qmgr -c 'set server managers = \"ana@*,ben@named,root@managing\"'");
    site.ok("qmgr -c 'set server acl_roots = root@submitting'");
    for (user, role, host, expected) in [
        ("root", "head", "other", "status submit manage backup handover remove revoke"),
        ("root", "witness", "other", "status"),
        ("root", "node", "other", "status"),
        ("root", "login", "other", "status"),
        ("root", "login", "head1x", "status"),
        ("root", "login", "managing", "status manage"),
        ("root", "login", "submitting", USER),
        ("cho", "head", "other", USER),
        ("ana", "head", "other", MANAGER),
        ("ana", "login", "other", MANAGER),
        ("ana", "node", "other", USER),
        ("ben", "node", "other", USER),
        ("ben", "node", "named", MANAGER),
    ] {
        let head = dial(&site, "head1", &certified(&site, role, host));
        assert_eq!(rights(head, user).await, expected, "{user} on {role} {host}");
    }
}

#[test]
fn a_mail_address_that_could_be_a_command_an_option_or_a_header_is_refused() {
    let site = Site::with(&[]);
    for address in ["'ana;touch${IFS}made'", "'$(>made)'", "-oQ/tmp", "$'ana\\nBcc: ben'"] {
        assert_refused(&site, &format!("qsub -M {address} -- /bin/true"), "address");
    }
    site.ok("qsub -M ana@example.org,ben -- /bin/true");
}
