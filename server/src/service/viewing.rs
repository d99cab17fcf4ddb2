//! `qorum view` and `qorum token`.

use std::sync::Arc;

use qorum_common::{attribute::Privilege, clock, error};
use qorum_proto::{Caller, ListedToken, Refusal, Reply, Token, ask, viewing::AddToken};
use tonic::Status;

use super::{Service, administer::refused};
use crate::{digest, viewer::Lookout};

/// After this a user runs `qorum view` again.
const COOKIE_SECONDS: i64 = 7 * 86_400;
const TOKEN_BYTES: std::ops::Range<usize> = 32..256;

/// The log gets only a digest, so that no backup holds a token that works.
pub fn without_text(AddToken { name, days, text }: AddToken) -> Result<ask::Kind, Refusal> {
    match TOKEN_BYTES.contains(&text.len()) {
        true => Ok(ask::Kind::AddToken(Token { digest: digest([text]).into(), name, days, grant: None })),
        false => Err(error::INVALID_REQUEST.because("a token has from 32 to 255 bytes")),
    }
}

impl Service {
    pub(super) fn lookout(&self) -> Result<&Arc<Lookout>, Status> {
        self.lookout.as_ref().ok_or_else(|| Status::unavailable("no head leads"))
    }

    pub(super) async fn link_for(&self, caller: &Caller) -> Result<Reply, Status> {
        let (state, now) = (&self.handle.read().await?.state, clock::now());
        let link = self.lookout()?.link(state.grant(caller, now + COOKIE_SECONDS), now).ok_or_else(|| {
            let advice = "an administrator turns it on with a [viewer] table in each head's configuration";
            error::UNSUPPORTED.naming("this cluster has no viewer", advice)
        });
        Ok(state.may_call(caller).and(link).map_or_else(refused, |link| Reply { link, ..Reply::default() }))
    }

    pub(super) async fn tokens(&self, caller: &Caller) -> Result<Reply, Status> {
        let (state, now) = (&self.handle.read().await?.state, clock::now());
        let sees_all = state.privilege(caller) == Privilege::Manager;
        let listed = state.tokens.values().filter_map(|Token { name, grant, .. }| {
            let grant = grant.as_ref()?;
            let Caller { user, host, .. } = state.holder_of(grant, now)?.clone();
            (sees_all || user == caller.user).then(|| ListedToken {
                name: name.clone(),
                user,
                host,
                expires: grant.expires,
            })
        });
        let mut tokens: Vec<_> = listed.collect();
        tokens.sort_by(|a, b| (&a.user, &a.name).cmp(&(&b.user, &b.name)));
        Ok(state.may_call(caller).map_or_else(refused, |()| Reply { tokens, ..Reply::default() }))
    }
}
