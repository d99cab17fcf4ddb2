//! A relay's stream of small changes. Each is served as a call of its own would be.

use std::sync::Arc;

use qorum_common::identity::Certificate;
use qorum_proto::{
    Change, Changed,
    changed::{Failure, Outcome},
};
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::{Status, Streaming};

use super::{Service, Streamed};

impl Service {
    /// It ends with the certificate that it was opened with, and the relay opens another.
    pub(super) fn changes(
        self: &Arc<Self>,
        relay: Certificate,
        mut requests: Streaming<Change>,
    ) -> Streamed<Changed> {
        let (answers, stream) = mpsc::unbounded_channel();
        let service = Arc::clone(self);
        tokio::spawn(async move {
            while let Ok(Some(Change { tag, forwarded })) = requests.message().await
                && service.check_current(&relay).is_ok()
            {
                let (service, relay, answers) =
                    (Arc::clone(&service), relay.identity.clone(), answers.clone());
                tokio::spawn(async move {
                    let reply = async {
                        service.call(relay, forwarded.unwrap_or_default()).await?.next().await.transpose()
                    };
                    let outcome =
                        match reply.await.and_then(|reply| reply.ok_or_else(|| Status::internal("no reply")))
                        {
                            Ok(encoded) => Outcome::Reply(encoded.reply),
                            Err(status) => Outcome::Failure(Failure {
                                code: status.code().into(),
                                message: status.message().into(),
                            }),
                        };
                    let _ = answers.send(Ok(Changed { tag, outcome: Some(outcome) }));
                });
            }
        });
        Box::pin(UnboundedReceiverStream::new(stream))
    }
}
