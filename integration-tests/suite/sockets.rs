//! The head's port takes orders only from the cluster, and the relay's socket shrugs off garbage.

use std::{
    fs,
    io::{Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
};

use prost::Message;
use qorum_common::{
    config::Config,
    frame,
    identity::{Authority, Identity, Role},
    limits,
};
use qorum_integration_tests::{Cluster, host, this_user};
use qorum_proto::{
    ChangeJobs, Forwarded, Hello, Program, RaftMessages, Reply, Reports, Request, Submit,
    head_client::HeadClient, request::Body,
};
use tonic::{
    Code, Status,
    transport::{self, Certificate, Channel, ClientTlsConfig, Endpoint},
};

fn submission() -> Request {
    let program = Program { arguments: vec!["/bin/true".into()], ..Program::default() };
    let submit = Submit { program: Some(program), workdir: "/nowhere".into(), ..Submit::default() };
    Request { id: 1, body: Some(Body::Submit(submit)), ..Request::default() }
}

fn head(cluster: &Cluster, tls: Option<ClientTlsConfig>) -> HeadClient<Channel> {
    let address = &Config::load(&cluster.path("dir/login/qorum.toml")).unwrap().heads[0].address;
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}")).unwrap().tls_config(tls),
        None => Endpoint::from_shared(format!("http://{address}")),
    };
    HeadClient::new(endpoint.unwrap().connect_lazy())
}

/// It trusts the head, so a failure is the head's refusal.
fn anonymous(cluster: &Cluster) -> ClientTlsConfig {
    let ca = Certificate::from_pem(cluster.read("dir/login/data/tls/ca.pem"));
    ClientTlsConfig::new().ca_certificate(ca).domain_name("head.qorum.invalid")
}

fn certified(cluster: &Cluster, folder: impl AsRef<Path>) -> Option<ClientTlsConfig> {
    let read = |name| fs::read(cluster.path(&folder).join(name)).unwrap();
    Some(anonymous(cluster).identity(transport::Identity::from_pem(read("host.pem"), read("host.pem"))))
}

async fn submit(mut head: HeadClient<Channel>) -> Result<Reply, Status> {
    let user = this_user();
    let request = submission().encode_to_vec().into();
    let call = Forwarded {
        uid: user.uid.as_raw(),
        group: user.name.clone(),
        user: user.name,
        request,
        ..Default::default()
    };
    let answer = head.call(call).await?.into_inner().message().await?;
    Ok(Reply::decode(answer.unwrap().reply).unwrap())
}

#[tokio::test]
async fn the_head_takes_a_job_only_with_a_certificate_from_its_own_ca() {
    let cluster = Cluster::start();
    cluster.ok("qmgr -c 'set server scheduling = false'");
    let authority = Authority::generate(1).unwrap();
    let terms = authority.terms(
        Identity { role: Role::Login, host: host() },
        0,
        std::time::Duration::from_secs(3600),
    );
    let foreign = authority.issue(&terms).unwrap();
    foreign.save(&cluster.path("foreign")).unwrap();
    for tls in [None, Some(anonymous(&cluster)), certified(&cluster, "foreign")] {
        submit(head(&cluster, tls)).await.unwrap_err();
    }
    assert_eq!(cluster.ok("qselect -x"), "");
    let accepted = submit(head(&cluster, certified(&cluster, "dir/login/data/tls"))).await.unwrap();
    assert!(!accepted.job.is_empty(), "{accepted:?}");
    assert_eq!(cluster.ok("qselect"), accepted.job);
}

#[tokio::test]
async fn only_a_node_opens_a_link_and_only_a_head_speaks_raft() {
    let cluster = Cluster::start();
    let dial = |daemon| head(&cluster, certified(&cluster, format!("dir/{daemon}/data/tls")));
    let hello = Reports { hello: Some(Hello::default()), ..Reports::default() };
    assert_eq!(
        dial("login").link(tokio_stream::once(hello)).await.unwrap_err().code(),
        Code::PermissionDenied
    );
    for daemon in ["login", "node01"] {
        let refusal = dial(daemon).raft(tokio_stream::once(RaftMessages::default())).await.unwrap_err();
        assert_eq!(refusal.code(), Code::PermissionDenied, "{daemon}");
    }
    assert_eq!(cluster.json("pbsnodes -a -F json")["nodes"].as_object().unwrap().len(), 1);
}

#[test]
fn bad_frames_on_the_relays_socket_harm_nothing() {
    let cluster = Cluster::start();
    let before = ["head1", "login"].map(|daemon| cluster.pid_of(daemon));
    let send = |bytes: &[u8]| {
        let mut stream = UnixStream::connect(&cluster.socket).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    };
    let framed = |body: &[u8]| [&frame::header(body.len()), body].concat();
    let request = |body| frame::encode(&Request { body: Some(body), ..submission() });
    for refused in [
        framed(&[0xff; 64]),
        framed(&[]),
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        frame::header(limits::REQUEST_BYTES + 1).to_vec(),
        request(Body::ChangeJobs(ChangeJobs { jobs: vec!["1".into()], ..ChangeJobs::default() })),
        request(Body::Submit(Submit::default())),
    ] {
        let reply: Reply = frame::read(send(&refused), limits::MESSAGE_BYTES).unwrap();
        assert!(!reply.refusals.is_empty(), "{refused:?} got {reply:?}");
    }
    let whole = frame::encode(&submission());
    for length in 0..whole.len() {
        let mut truncated = send(&whole[..length]);
        truncated.shutdown(Shutdown::Write).unwrap();
        assert_eq!(truncated.read(&mut [0]).unwrap(), 0);
    }
    let _stalled: Vec<_> = (0..50).map(|_| send(&whole[..6])).collect();
    assert_eq!(cluster.ok("qselect -x"), "");
    cluster.start_gated("after").finish(0);
    assert_eq!(["head1", "login"].map(|daemon| cluster.pid_of(daemon)), before);
}
