//! Listens, and takes up each renewed certificate without closing an established connection.

use std::{convert::Infallible, net::TcpListener, time::Duration};

use anyhow::{Context, Result, bail};
use qorum_common::{
    heads::{self, Heads},
    limits,
};
use qorum_proto::head_server::HeadServer;
use tonic::transport::{Server, server::TcpIncoming};

use super::Port;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// A relay has one connection for all the commands on its host.
const STREAMS_PER_CONNECTION: u32 = 100_000;
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;

pub async fn listen(address: &str, port: Port, heads: &Heads) -> Result<Infallible> {
    let bound = tokio::net::TcpListener::bind(address).await;
    let listener: TcpListener = bound
        .with_context(|| format!("cannot listen on {address}, the `server.listen` address"))?
        .into_std()?;
    let mut credentials = heads.watch_credentials();
    loop {
        let tls = credentials.borrow_and_update().server_tls().timeout(HANDSHAKE_TIMEOUT);
        let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener.try_clone()?)?)
            .with_nodelay(Some(true));
        let serving = Server::builder()
            .tls_config(tls)?
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(heads::FRAME_BYTES)
            .add_service(HeadServer::new(port.clone()).max_decoding_message_size(limits::MESSAGE_BYTES))
            .serve_with_incoming(incoming);
        tokio::select! {
            biased;
            renewed = credentials.changed() => renewed?,
            closed = serving => bail!("the port at {address} has closed: {closed:?}"),
        }
    }
}
