//! Idle, slow, truncated and oversized traffic from one user harms nobody else.

use std::{io::Write, net::TcpStream, os::unix::net::UnixStream};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use qorum_common::{frame, limits};
use qorum_integration_tests::Site;
use qorum_proto::{Forwarded, Reply, WatchRequest};

use super::*;

const CONNECTIONS: usize = 1000;

#[test]
fn a_thousand_idle_slow_and_garbled_connections_hold_up_no_job() {
    let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    let site = Site::with(&["node1"]);
    setrlimit(Resource::RLIMIT_NOFILE, descriptors, descriptors).unwrap();
    let port = config_of(&site, "head1").server.listen;
    // Nothing, half a header, the start of a request, the start of a handshake, and nonsense.
    let openings: [&[u8]; 5] =
        [b"", b"\0\0", b"\0\0\0\x40\x09", b"\x16\x03\x01\x02\0\x01", b"GET / HTTP/1.1\r\n"];
    let open = |opening: &&[u8]| {
        let mut relay = UnixStream::connect(site.path("login/run/relay.sock")).unwrap();
        let mut head = TcpStream::connect(&port).unwrap();
        relay.write_all(opening).and(head.write_all(opening)).unwrap();
        (relay, head)
    };
    let _held: Vec<_> = openings.iter().cycle().take(CONNECTIONS).map(open).collect();
    site.add("node2");
    site.start_gated("meanwhile").finish(0);
}

#[tokio::test]
async fn an_oversized_or_cut_request_is_refused_and_the_connection_goes_on() {
    let site = Site::with(&[]);
    let mut head = dial(&site, "head1", &credentials_of(&site, "login"));
    for request in [vec![0; limits::MESSAGE_BYTES + 1], vec![0x1a, 0x7f, 0x0a], vec![0xff; 64]] {
        head.call(Forwarded { request: request.into(), ..Forwarded::default() }).await.unwrap_err();
    }
    head.watch(WatchRequest {}).await.unwrap();
    assert_eq!(site.ok("qsub -h -- /bin/true"), "1.site");
}

#[test]
fn millions_of_empty_items_are_refused_before_they_fill_memory() {
    let site = Site::with(&[]);
    let (submit_field, empty_setting) = (0x1a, [0x12, 0]);
    let settings = empty_setting.repeat(limits::REQUEST_BYTES / 2 - 8);
    let mut request = vec![submit_field];
    prost::encode_length_delimiter(settings.len(), &mut request).unwrap();
    request.extend(settings);
    let mut relay = UnixStream::connect(site.path("login/run/relay.sock")).unwrap();
    relay.write_all(&[&frame::header(request.len())[..], &request].concat()).unwrap();
    let reply: Reply = frame::read(relay, limits::MESSAGE_BYTES).unwrap();
    assert_says(&reply.refusals[0].advice, "too many items");
    assert_eq!(site.ok("qsub -h -- /bin/true"), "1.site");
}
