//! The commands. Each has a `MANUAL` and a `run`.

pub mod pbsnodes;
pub mod qalter;
pub mod qdel;
pub mod qhold;
pub mod qmgr;
pub mod qrls;
pub mod qselect;
pub mod qstat;
pub mod qsub;
