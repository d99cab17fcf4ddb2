//! The PBS commands, and the relay that carries their requests to the leader.

pub mod connection;
pub mod relay;
