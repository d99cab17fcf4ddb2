//! What a node does for a job, and to it.

mod apart;
mod calls;
mod confinement;
mod facts;
mod interactive;
mod limits;
mod output;
mod restarts;
mod scratch;
mod scripts;
mod several_nodes;
mod signals;

use qorum_integration_tests::{Cluster, Sandbox, Site, assert_says, eventually, processes::Seen};

/// For a script: waits until the test has made this file.
fn until(name: &str) -> String {
    format!(
        "until [ -e \"$PBS_O_WORKDIR/{name}\" ]; do [ -d \"$PBS_O_WORKDIR\" ] && sleep 0.05 || exit; done"
    )
}

/// For a script: uses this much CPU time, by the kernel's exact count.
fn spin(seconds: u32) -> String {
    format!(
        "(while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ </proc/self/stat; [ $((u + s)) -lt {seconds}00 ]; do :; done)"
    )
}

/// `node1`, with these lines in its `[node]` table. `$PWD` in them is the sandbox.
fn site_with(lines: &str) -> Site {
    let site = Site::with(&[]);
    site.add_with("node1", lines);
    site
}

fn three_nodes() -> Cluster {
    Cluster::start_with(&Sandbox::default(), "dir", "--nodes 3")
}

/// The process whose id a job has written to this file.
#[track_caller]
fn process_in(sandbox: &Sandbox, file: &str) -> Seen {
    Seen::of(sandbox.await_file(file).parse().unwrap()).expect("it is running")
}

/// Checks that a job was killed with this status, and says why both in its comment and in `NAME.err`.
#[track_caller]
fn assert_killed(sandbox: &Sandbox, name: &str, id: &str, status: i64, reason: &str) {
    assert_eq!(sandbox.exit_status(id), status, "{}", sandbox.comment(id));
    assert_says(&sandbox.comment(id), reason);
    assert_says(&sandbox.read(&format!("{name}.err")), reason);
}
