//! Signed links and cookies. Every head can check them, and none has to remember them.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use prost::Message;
use qorum_proto::{Grant, Pass};

const LINK_SECONDS: i64 = 5 * 60;

#[derive(Clone)]
pub struct Signer([u8; blake3::KEY_LEN]);

impl Signer {
    /// From a secret that all heads share, and no other host.
    pub fn new(secret: &[u8]) -> Self {
        Self(blake3::derive_key("qorum viewer passes, version 1", secret))
    }

    pub fn link(&self, url: &str, grant: Grant, now: i64) -> String {
        format!(
            "{url}/enter?pass={}",
            self.sign(&Pass { grant: Some(grant), enter_by: Some(now + LINK_SECONDS) })
        )
    }

    pub(crate) fn cookie(&self, grant: Grant) -> String {
        self.sign(&Pass { grant: Some(grant), enter_by: None })
    }

    pub(crate) fn read_link(&self, text: &str, now: i64) -> Option<Grant> {
        self.read(text, now).filter(|pass| pass.enter_by.is_some_and(|last| now <= last))?.grant
    }

    /// A link is no cookie, or it would last as long as one.
    pub(crate) fn read_cookie(&self, text: &str, now: i64) -> Option<Grant> {
        self.read(text, now).filter(|pass| pass.enter_by.is_none())?.grant
    }

    fn sign(&self, pass: &Pass) -> String {
        let body = pass.encode_to_vec();
        URL_SAFE_NO_PAD.encode([&body[..], blake3::keyed_hash(&self.0, &body).as_bytes()].concat())
    }

    fn read(&self, text: &str, now: i64) -> Option<Pass> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (body, signature) = bytes.split_last_chunk()?;
        // A `Hash` compares in constant time.
        let is_signed = blake3::keyed_hash(&self.0, body) == blake3::Hash::from_bytes(*signature);
        let pass = is_signed.then(|| Pass::decode(body).ok())??;
        (now < pass.grant.as_ref()?.expires).then_some(pass)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use qorum_proto::Caller;

    use super::*;

    fn grant() -> Grant {
        Grant {
            caller: Some(Caller { user: "alice".into(), ..Caller::default() }),
            generation: 0,
            expires: 9000,
        }
    }

    fn link(signer: &Signer) -> String {
        signer.link("", grant(), 1000).split_once('=').unwrap().1.into()
    }

    #[test]
    fn a_link_lasts_five_minutes_and_its_cookie_as_long_as_the_grant() {
        let signer = Signer::new(b"secret");
        let (link, cookie) = (link(&signer), signer.cookie(grant()));
        assert_eq!([1300, 1301].map(|now| signer.read_link(&link, now)), [Some(grant()), None]);
        assert_eq!([8999, 9000].map(|now| signer.read_cookie(&cookie, now)), [Some(grant()), None]);
        assert_eq!([signer.read_cookie(&link, 1000), signer.read_link(&cookie, 1000)], [None, None]);
        assert_eq!(Signer::new(b"another cluster's").read_link(&link, 1000), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_link_with_any_letter_changed_is_refused(at: prop::sample::Index, letter in "[-_a-zA-Z0-9]?") {
            let signer = Signer::new(b"secret");
            let (whole, mut altered) = (link(&signer), link(&signer));
            let at = at.index(whole.len());
            altered.replace_range(at..=at, &letter);
            prop_assert_eq!(signer.read_link(&altered, 1000).is_some(), altered == whole);
        }
    }
}
