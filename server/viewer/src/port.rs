//! The viewer's port. Anyone may connect, so connections are few and idle ones are closed.

use std::{
    convert::Infallible,
    net::TcpListener,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use qorum_common::{config::ViewerConfig, identity};
use rustls_pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
    time,
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};

use crate::Viewer;

/// More wait in the kernel's queue, and take none of the server's descriptors.
const CONNECTIONS: usize = 512;
/// For a handshake, and for each request's head.
const PATIENCE: Duration = Duration::from_secs(10);
/// A connection is then closed after its present request, or if that is stalled, as long again later.
const LIFETIME: Duration = Duration::from_secs(120);
/// Room for a URL that names 1,000 nodes.
const HEAD_BYTES: usize = 128 << 10;
/// A renewed certificate is taken up without a restart.
const REREAD_AFTER: Duration = Duration::from_secs(60);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Port {
    listener: TcpListener,
    tls: Option<Tls>,
}

struct Tls {
    files: (PathBuf, PathBuf),
    acceptor: TlsAcceptor,
    read: Instant,
}

fn read_certificate((certificate, key): &(PathBuf, PathBuf)) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain =
        chain.with_context(|| format!("cannot use {}, the `viewer.certificate`", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot use {}, the `viewer.key`", key.display()))?;
    let config = ServerConfig::builder_with_provider(identity::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    Ok(Arc::new(config.context("cannot use `viewer.certificate` with `viewer.key`")?).into())
}

impl Tls {
    fn current(&mut self) -> TlsAcceptor {
        if self.read.elapsed() > REREAD_AFTER {
            self.read = Instant::now();
            match read_certificate(&self.files) {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(error) => tracing::warn!("the viewer keeps its old certificate: {error:#}"),
            }
        }
        self.acceptor.clone()
    }
}

impl Port {
    /// None if this head has no viewer.
    pub fn open(config: &ViewerConfig) -> Result<Option<Self>> {
        let Some(address) = config.listen else { return Ok(None) };
        let listener = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}, the `viewer.listen` address"))?;
        listener.set_nonblocking(true)?;
        let files = config.certificate.clone().zip(config.key.clone());
        let tls = files.map(|files| {
            anyhow::Ok(Tls { acceptor: read_certificate(&files)?, files, read: Instant::now() })
        });
        Ok(Some(Self { listener, tls: tls.transpose()? }))
    }

    pub async fn serve(mut self, viewer: &Arc<Viewer>) -> Result<Infallible> {
        let (listener, router) = (tokio::net::TcpListener::from_std(self.listener)?, viewer.router());
        let places = Arc::new(Semaphore::new(CONNECTIONS));
        loop {
            let place = Arc::clone(&places).acquire_owned().await?;
            let Ok((stream, _)) = listener.accept().await else {
                time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let (tls, router) = (self.tls.as_mut().map(Tls::current), router.clone());
            tokio::spawn(async move {
                match tls {
                    None => converse(stream, router).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = time::timeout(PATIENCE, tls.accept(stream)).await {
                            converse(stream, router).await
                        }
                    }
                }
                drop(place);
            });
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + 'static, router: Router) {
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(HEAD_BYTES)
        // Otherwise it would copy each body, and end its caller's turn before it is sent.
        .writev(true)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    if time::timeout(LIFETIME, &mut connection).await.is_err() {
        std::pin::Pin::new(&mut connection).graceful_shutdown();
        let _ = time::timeout(LIFETIME, connection).await;
    }
}
