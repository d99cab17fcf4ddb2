//! Each caller's turns, so that a flood of calls, or answers that are never read, slow only their maker.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Credential;

const CALLS_AT_ONCE: usize = 2;

/// It lasts until the work is done and the answer is sent.
pub type Turn = Arc<OwnedSemaphorePermit>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    User(String),
    Token(blake3::Hash),
}

impl From<&Credential> for Holder {
    fn from(credential: &Credential) -> Self {
        match credential {
            Credential::Signed(grant) => {
                Self::User(grant.caller.as_ref().map(|it| it.user.clone()).unwrap_or_default())
            }
            Credential::Token(text) => Self::Token(blake3::hash(text.as_bytes())),
        }
    }
}

#[derive(Default)]
pub struct Turns(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    /// Only the leader can tell a token from a guess, so all that have yet to work here share the line `None`.
    lines: HashMap<Option<Holder>, Arc<Semaphore>>,
    proven: HashSet<Holder>,
}

impl Turns {
    pub async fn of(&self, holder: &Holder) -> Turn {
        let line = {
            let Lines { lines, proven } = &mut *self.0.lock().expect("no holder panics");
            let known =
                (matches!(holder, Holder::User(_)) || proven.contains(holder)).then(|| holder.clone());
            lines.retain(|_, line| Arc::strong_count(line) > 1);
            Arc::clone(lines.entry(known).or_insert_with(|| Arc::new(Semaphore::new(CALLS_AT_ONCE))))
        };
        Arc::new(line.acquire_owned().await.expect("it is never closed"))
    }

    pub fn note(&self, holder: Holder, works: bool) {
        let proven = &mut self.0.lock().expect("no holder panics").proven;
        if works {
            proven.insert(holder)
        } else {
            proven.remove(&holder)
        };
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::pin,
        task::{Context, Poll, Waker},
    };

    use super::*;

    #[test]
    fn guesses_share_two_turns_and_each_token_that_works_has_its_own() {
        let (turns, token) = (Turns::default(), |text: &str| Holder::from(&Credential::Token(text.into())));
        let take = |holder| match pin!(turns.of(&holder)).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(turn) => Some(turn),
            Poll::Pending => None,
        };
        turns.note(token("real"), true);
        let held = ["a", "b", "c", "real", "real", "real"].map(|text| take(token(text)));
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false, true, true, false]);
        assert!(take(Holder::User("alice".into())).is_some());
        drop(held);
        assert!(take(token("c")).is_some());
    }
}
