//! What the black-box tests are written with. They use the program as a user would: through commands.

mod bursts;
mod cluster;
pub mod conformance;
pub mod faults;
pub mod guest;
pub mod hosts;
mod jobs;
pub mod network;
pub mod processes;
mod sandbox;
pub mod site;
mod terminal;

use std::{
    env,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

pub use bursts::Bursts;
pub use cluster::{Cluster, show_logs};
pub use jobs::Gated;
use nix::{
    sched::{CloneFlags, unshare},
    unistd::{User, geteuid, gethostname},
};
pub use sandbox::{Outcome, Sandbox};
pub use site::Site;
pub use terminal::Terminal;

/// Only a failing test waits this long, so it can be generous.
pub const PATIENCE: Duration = Duration::from_secs(90);
const PAUSE: Duration = Duration::from_millis(20);

pub fn program() -> PathBuf {
    env::var_os("CARGO_BIN_EXE_qorum").expect("cargo test names the program").into()
}

/// Tests wait for conditions, never for time.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let give_up_at = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < give_up_at, "never happened: {what}");
        thread::sleep(PAUSE);
    }
}

#[track_caller]
pub fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
}

pub fn host() -> String {
    gethostname().unwrap().into_string().unwrap()
}

pub fn this_user() -> User {
    User::from_uid(geteuid()).unwrap().expect("the user who runs the tests has an account")
}

/// The start of a command line that runs the rest as one of the test accounts.
pub fn as_user(name: &str) -> String {
    let user = User::from_name(name).unwrap().expect("the test accounts exist: .ci/prepare creates them");
    let (uid, gid, home) = (user.uid, user.gid, user.dir.display());
    format!("setpriv --reuid {uid} --regid {gid} --init-groups env HOME={home} USER={name} LOGNAME={name}")
}

/// Runs `work` on a thread with new namespaces, which end with it and the processes that it starts.
pub fn in_namespaces<T: Send>(namespaces: CloneFlags, work: impl FnOnce() -> T + Send) -> T {
    let isolated = || {
        unshare(namespaces).expect("this test needs root");
        work()
    };
    thread::scope(|scope| scope.spawn(isolated).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
