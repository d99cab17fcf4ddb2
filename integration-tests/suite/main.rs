//! Black-box tests of the whole program, on real processes. `docs/testing.md` says how to run them.

mod arrays;
mod conformance;
mod crashes;
mod disk;
mod failover;
mod failover_disks;
mod identity;
mod listing;
mod local;
mod local_stopping;
mod node;
mod partitions;
mod persistence;
mod power_loss;
mod program;
mod reports;
mod running;
mod selecting;
mod silent_nodes;
mod site;
mod sockets;
mod submission;
