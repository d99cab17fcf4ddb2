//! Black-box tests of the whole program, on real processes. `docs/testing.md` says how to run them.

mod arrays;
mod conformance;
mod crashes;
mod disk;
mod identity;
mod listing;
mod local;
mod local_stopping;
mod persistence;
mod program;
mod running;
mod sockets;
mod submission;
