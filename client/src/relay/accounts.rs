//! What the relay keeps for each user: their names, and their share of its descriptors and memory.

use std::{
    collections::HashMap,
    ffi::CString,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::{
    sys::resource::{Resource, getrlimit, setrlimit},
    unistd::{Gid, Group, User, getgrouplist},
};
use qorum_common::{error, limits};
use qorum_proto::Refusal;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A name service may be slow, and a burst asks about one user thousands of times.
const NAMES_FRESH_FOR: Duration = Duration::from_secs(60);
const MOST_COMMANDS_PER_USER: u64 = 8192;
const REQUEST_BYTES_PER_USER: usize = 4 * limits::REQUEST_BYTES;

#[derive(Clone)]
pub struct Names {
    pub user: String,
    pub group: String,
    /// All of them, joined by commas.
    pub groups: String,
}

struct Account {
    names: Option<(Names, Instant)>,
    commands: Arc<Semaphore>,
    request_bytes: Arc<Semaphore>,
}

pub struct Accounts {
    by_uid: Mutex<HashMap<u32, Account>>,
    commands_per_user: usize,
}

/// One command's part of its user's share, given back on drop.
pub struct Share {
    _command: OwnedSemaphorePermit,
    request_bytes: Arc<Semaphore>,
    reserved: Option<OwnedSemaphorePermit>,
}

impl Share {
    /// Waits until the user's other requests leave room for one of this length.
    pub async fn reserve(&mut self, length: u32) {
        self.reserved = Arc::clone(&self.request_bytes).acquire_many_owned(length).await.ok();
    }

    pub fn release_bytes(&mut self) {
        self.reserved = None;
    }
}

impl Accounts {
    pub fn new() -> Result<Self> {
        let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, descriptors, descriptors)?;
        let commands_per_user = MOST_COMMANDS_PER_USER.min(descriptors / 2) as usize;
        Ok(Self { by_uid: Mutex::default(), commands_per_user })
    }

    /// None while the user has as many commands in progress as one may.
    pub fn admit(&self, uid: u32) -> Option<Share> {
        self.with(uid, |account| {
            let command = Arc::clone(&account.commands).try_acquire_owned().ok()?;
            Some(Share {
                _command: command,
                request_bytes: Arc::clone(&account.request_bytes),
                reserved: None,
            })
        })
    }

    pub async fn find(&self, uid: u32) -> Result<Names, Refusal> {
        let known = self.with(uid, |account| account.names.clone());
        if let Some((names, _)) = known.filter(|(_, found)| found.elapsed() < NAMES_FRESH_FOR) {
            return Ok(names);
        }
        let looked_up = tokio::task::spawn_blocking(move || look_up(uid)).await;
        let names = looked_up.map_err(|cause| error::SYSTEM.because(cause))??;
        self.with(uid, |account| account.names = Some((names.clone(), Instant::now())));
        Ok(names)
    }

    fn with<T>(&self, uid: u32, use_account: impl FnOnce(&mut Account) -> T) -> T {
        let mut by_uid = self.by_uid.lock().expect("no holder panics");
        use_account(by_uid.entry(uid).or_insert_with(|| Account {
            names: None,
            commands: Arc::new(Semaphore::new(self.commands_per_user)),
            request_bytes: Arc::new(Semaphore::new(REQUEST_BYTES_PER_USER)),
        }))
    }
}

fn look_up(uid: u32) -> Result<Names, Refusal> {
    let user = User::from_uid(uid.into())
        .map_err(|cause| error::SYSTEM.because(format!("cannot look up uid {uid}: {cause}")))?
        .ok_or_else(|| error::BAD_USER.because(format!("uid {uid} has no user name on this host")))?;
    let name_of =
        |gid: Gid| Group::from_gid(gid).ok().flatten().map_or_else(|| gid.to_string(), |group| group.name);
    let groups =
        getgrouplist(&CString::new(user.name.as_str()).unwrap_or_default(), user.gid).map_err(|cause| {
            error::SYSTEM.because(format!("cannot look up the groups of {}: {cause}", user.name))
        })?;
    Ok(Names {
        group: name_of(user.gid),
        groups: groups.into_iter().map(name_of).collect::<Vec<_>>().join(","),
        user: user.name,
    })
}
