//! The user that a job belongs to, and work that is done with that user's rights.

use std::{
    ffi::CString,
    io,
    path::PathBuf,
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Group, User, geteuid, getgrouplist};
use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

#[derive(Clone, Debug)]
pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub shell: PathBuf,
    pub owner: Owner,
}

impl Account {
    /// Asks the name service, which may take any time.
    pub fn look_up(name: &str) -> Result<Self> {
        let user = User::from_name(name)
            .with_context(|| format!("cannot look up the user {name}"))?
            .with_context(|| format!("there is no user {name}"))?;
        let agent = geteuid();
        ensure!(agent.is_root() || agent == user.uid, "the daemon is not root, so it cannot act as {name}");
        let groups = getgrouplist(&CString::new(name)?, user.gid)
            .with_context(|| format!("cannot look up the groups of {name}"))?;
        Ok(Self {
            name: user.name,
            home: user.dir,
            shell: if user.shell.as_os_str().is_empty() { "/bin/sh".into() } else { user.shell },
            owner: Owner::new(
                user.uid.as_raw(),
                user.gid.as_raw(),
                groups.iter().map(|group| group.as_raw()),
            ),
        })
    }

    /// Makes another of the user's groups the one that new files get.
    pub fn choose_group(&mut self, name: &str) -> Result<()> {
        let group = Group::from_name(name)
            .with_context(|| format!("cannot look up the group {name}"))?
            .with_context(|| format!("there is no group {name}"))?;
        let gid = group.gid.as_raw();
        ensure!(
            self.owner.groups.contains(&Gid::from_raw_unchecked(gid)),
            "{} is not in the group {name}",
            self.name
        );
        self.owner.gid = gid;
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    groups: Vec<Gid>,
    /// A MOM that is not root is the owner already, and can change nothing.
    needs_switch: bool,
}

impl Owner {
    pub fn new(uid: u32, gid: u32, groups: impl IntoIterator<Item = u32>) -> Self {
        let groups = groups.into_iter().map(Gid::from_raw_unchecked).collect();
        Self { uid, gid, groups, needs_switch: geteuid().is_root() }
    }

    /// The uid and gid to give to a file that is made for the owner, where they would not be right anyway.
    pub fn file_ids(&self) -> (Option<u32>, Option<u32>) {
        self.needs_switch.then_some((self.uid, self.gid)).unzip()
    }

    /// Makes the calling thread the owner for good. It allocates nothing and makes only raw system calls.
    pub fn become_for_good(&self) -> rustix::io::Result<()> {
        self.switch(true)
    }

    /// Gives the calling thread the owner's rights to files, for the rest of its life.
    ///
    /// Only its effective ids change, so the owner gains no right to signal or trace us.
    pub fn assume(&self) -> rustix::io::Result<()> {
        self.switch(false)
    }

    fn switch(&self, for_good: bool) -> rustix::io::Result<()> {
        if !self.needs_switch {
            return Ok(());
        }
        let (uid, gid) = (Uid::from_raw_unchecked(self.uid), Gid::from_raw_unchecked(self.gid));
        let (real_uid, real_gid) = for_good.then_some((uid, gid)).unzip();
        set_thread_groups(&self.groups)?;
        set_thread_res_gid(real_gid, gid, real_gid)?;
        set_thread_res_uid(real_uid, uid, real_uid)
    }

    /// Works on the owner's files in a new thread, which the caller can give up on if a path hangs.
    pub fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Sender<T>) + Send + 'static,
    ) -> io::Result<Receiver<T>> {
        let owner = self.clone();
        let (results, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            if owner.assume().is_ok() {
                work(&results);
            }
        })?;
        Ok(receiver)
    }
}
