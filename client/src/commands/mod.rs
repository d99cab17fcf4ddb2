//! The commands. Each has a `MANUAL` and a `run`.

pub mod attach;
pub mod jobs;
pub mod pbs_remsh;
pub mod pbs_tmrsh;
pub mod pbsdsh;
pub mod pbsnodes;
pub mod qalter;
pub mod qdel;
pub mod qextend;
pub mod qhold;
pub mod qmgr;
pub mod qmove;
pub mod qmsg;
pub mod qorder;
pub mod qpeek;
pub mod qrerun;
pub mod qrls;
pub mod qrun;
pub mod qselect;
pub mod qsig;
pub mod qstat;
pub mod qsub;
pub mod qterm;
pub mod report;
pub mod switches;
pub mod tracejob;

pub use switches::{qdisable, qenable, qstart, qstop};
