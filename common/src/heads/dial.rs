//! Opens connections to a head.

use std::{error::Error, io, time::Duration};

use anyhow::{Context, Result};
use qorum_proto::head_client::HeadClient;
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};

use crate::{identity::Credentials, limits};

pub const FRAME_BYTES: u32 = 256 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// What a stalled reader of one listing can leave unread here.
const STREAM_WINDOW_BYTES: u32 = 512 << 10;
/// The most that HTTP/2 allows, so that stalled streams never hold up the others.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

pub type Client = HeadClient<Channel>;

/// It connects on first use, and again after a failure. A connection that is silent for `patience`, and
/// then does not answer a ping within as long again, has failed. It needs a tokio runtime.
pub fn dial(address: &str, credentials: &Credentials, patience: Duration) -> Result<Client> {
    let endpoint = Endpoint::from_shared(format!("https://{address}"))
        .with_context(|| format!("{address:?} is not an address: give host:port"))?
        .tls_config(credentials.client_tls().timeout(CONNECT_TIMEOUT))?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(patience)
        .keep_alive_timeout(patience)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES);
    Ok(HeadClient::new(endpoint.connect_lazy()).max_decoding_message_size(limits::MESSAGE_BYTES))
}

/// The error at the bottom of a failed call. A status that the head itself sent has none.
pub fn root_cause(status: &Status) -> Option<&(dyn Error + 'static)> {
    std::iter::successors(status.source(), |cause| (*cause).source()).last()
}

pub fn describe(status: &Status) -> String {
    let Some(cause) = root_cause(status) else { return status.message().into() };
    match cause.downcast_ref().map(io::Error::kind) {
        // In place of rustls's paragraph on the subject.
        Some(io::ErrorKind::UnexpectedEof) => "it closed the connection".into(),
        _ => cause.to_string(),
    }
}
