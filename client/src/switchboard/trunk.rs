//! The TLS connections between switchboards, one for each call.
//!
//! Credentials and revocations are read afresh for each, from the files that the daemon keeps up.

use std::{io, time::Duration};

use anyhow::{Context, Result, ensure};
use qorum_common::{
    config::Config,
    frame, heads,
    identity::{Certificate, Credentials, Identity, NODE_DNS_NAME, Role},
};
use qorum_proto::Call;
use rustix::net::sockopt;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy, copy_buf, sink, split},
    net::{TcpStream, UnixStream},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::{client, rustls::CommonState, server};

/// Long enough for a MOM to be restarted.
const DIAL_PATIENCE: Duration = Duration::from_secs(15);
const DIAL_PAUSE: Duration = Duration::from_millis(100);
/// A host that has vanished is noticed after a minute of silence.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_PROBES: u32 = 5;
const BUFFER_BYTES: usize = 64 << 10;

fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepintvl(stream, KEEPALIVE_INTERVAL)?;
    Ok(sockopt::set_tcp_keepcnt(stream, KEEPALIVE_PROBES)?)
}

fn peer(config: &Config, tls: &CommonState) -> Result<Identity> {
    let certificate = tls.peer_certificates().and_then(|chain| Certificate::of(chain.first()?));
    let certificate = certificate
        .filter(|found| !found.is_invitation && found.identity.role != Role::Peer)
        .context("it has no host's certificate")?;
    let current =
        heads::saved_cluster(config).map_or(0, |cluster| cluster.generation_of(&certificate.identity.host));
    ensure!(certificate.generation >= current, "its certificate is revoked");
    Ok(certificate.identity)
}

pub async fn dial(
    config: &Config,
    node: &str,
    address: &str,
    call: Call,
) -> Result<client::TlsStream<TcpStream>> {
    let give_up_at = Instant::now() + DIAL_PATIENCE;
    let connect = async {
        let stream = loop {
            match TcpStream::connect(address).await {
                Err(error)
                    if error.kind() == io::ErrorKind::ConnectionRefused
                        && Instant::now() + 2 * DIAL_PAUSE < give_up_at =>
                {
                    sleep(DIAL_PAUSE).await
                }
                stream => break stream?,
            }
        };
        tune(&stream)?;
        let connector = Credentials::load(&config.tls_dir())?.connector()?;
        let mut stream = connector.connect(NODE_DNS_NAME.try_into()?, stream).await?;
        let answering = peer(config, stream.get_ref().1)?.host;
        ensure!(answering == node, "{answering} answers there");
        stream.write_all(&frame::encode(&call)).await?;
        stream.flush().await?;
        Ok(stream)
    };
    let connected = timeout(DIAL_PATIENCE, connect).await.context("it does not answer").flatten();
    connected.with_context(|| format!("cannot reach {node} at {address}"))
}

pub async fn answer(config: &Config, stream: TcpStream) -> Result<(server::TlsStream<TcpStream>, Identity)> {
    tune(&stream)?;
    let stream = Credentials::load(&config.tls_dir())?.acceptor()?.accept(stream).await?;
    let identity = peer(config, stream.get_ref().1)?;
    Ok((stream, identity))
}

/// Carries bytes both ways until the far end closes.
///
/// When the near end closes first, the far one is only told so. Closing a TCP connection that still has
/// bytes coming in would reset it, and lose those that are on their way out.
pub async fn carry(mut near: UnixStream, far: impl AsyncRead + AsyncWrite) {
    let ((from_near, mut to_near), (from_far, mut to_far)) = (near.split(), split(far));
    let outward = async {
        let _ = copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, from_near), &mut to_far).await;
        let _ = to_far.shutdown().await;
        std::future::pending().await
    };
    let inward = async {
        let mut from_far = BufReader::with_capacity(BUFFER_BYTES, from_far);
        if copy_buf(&mut from_far, &mut to_near).await.is_err() {
            let _ = copy(&mut from_far, &mut sink()).await;
        }
    };
    tokio::select! {
        () = outward => {}
        () = inward => {}
    }
}
