//! Who may use the viewer: the tokens of programs, and the grant that a token or a link carries.

use qorum_common::{
    attribute::{Kind, Privilege},
    error, quoted,
};
use qorum_proto::{Caller, Grant, Refusal, RevokeToken, Token};

use crate::{Digest, State};

const TOKENS_PER_USER: usize = 32;
const MOST_DAYS: u32 = 3650;
const NAME_BYTES: usize = 64;

fn owner(token: &Token) -> &str {
    token.grant.as_ref().and_then(|grant| grant.caller.as_ref()).map_or("", |caller| &caller.user)
}

impl State {
    pub fn grant(&self, caller: &Caller, expires: i64) -> Grant {
        let caller = Caller { groups: String::new(), ..caller.clone() };
        Grant { generation: self.cluster.generation_of(&caller.host), caller: Some(caller), expires }
    }

    /// None once it has expired, or its host has been revoked.
    pub fn holder_of<'a>(&self, grant: &'a Grant, now: i64) -> Option<&'a Caller> {
        let is_current = |caller: &&Caller| grant.generation >= self.cluster.generation_of(&caller.host);
        grant.caller.as_ref().filter(|caller| now < grant.expires && is_current(caller))
    }

    fn token_named(&self, user: &str, name: &str) -> Option<Digest> {
        self.tokens.iter().find(|(_, it)| owner(it) == user && it.name == name).map(|(digest, _)| *digest)
    }

    pub(crate) fn add_token(&mut self, caller: &Caller, token: Token) -> Result<(), Refusal> {
        let works =
            |token: &Token| token.grant.as_ref().and_then(|it| self.holder_of(it, self.now)).is_some();
        let spent: Vec<Digest> =
            self.tokens.iter().filter(|(_, it)| !works(it)).map(|(key, _)| *key).collect();
        spent.iter().for_each(|digest| drop(self.tokens.remove(digest)));
        let digest = Digest::from_bytes(&token.digest);
        let why = if token.name.len() > NAME_BYTES {
            format!("a token's name has {NAME_BYTES} bytes at most")
        } else if let Err(bad) = Kind::Word.canonical(token.name.as_bytes()) {
            bad.to_string()
        } else if !(1..=MOST_DAYS).contains(&token.days) {
            format!("a token lasts from 1 to {MOST_DAYS} days")
        } else if self.token_named(&caller.user, &token.name).is_some() || self.tokens.contains_key(&digest) {
            format!("you have a token named {}: revoke it, or choose another name", quoted(&token.name))
        } else if self.tokens.values().filter(|it| owner(it) == caller.user).count() >= TOKENS_PER_USER {
            format!("a user has {TOKENS_PER_USER} tokens at most: revoke one")
        } else {
            let grant = Some(self.grant(caller, self.now + i64::from(token.days) * 86_400));
            self.tokens.insert(digest, Token { digest: digest.into(), grant, ..token });
            return Ok(());
        };
        Err(error::INVALID_REQUEST.because(why))
    }

    pub(crate) fn revoke_token(&mut self, caller: &Caller, named: &RevokeToken) -> Result<(), Refusal> {
        let user = if named.user.is_empty() { &caller.user } else { &named.user };
        if *user != caller.user {
            self.require(caller, Privilege::Manager)?;
        }
        let unknown = || format!("{} has no token named {}", quoted(user), quoted(&named.name));
        let digest =
            self.token_named(user, &named.name).ok_or_else(|| error::INVALID_REQUEST.because(unknown()))?;
        self.tokens.remove(&digest);
        Ok(())
    }
}
