//! The built-in resources: what `-l` may ask for, what a node offers, and what a job has used.

use crate::attribute::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Part of a chunk, taken from the node while the job runs.
    Consumed,
    /// Part of a chunk, which the node must have the same value for.
    Matched,
    /// Part of a chunk, which only shapes the job's environment.
    Layout,
    /// Asked for once, for the whole job.
    JobWide,
    /// Shown, never asked for.
    Reported,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Resource {
    pub name: &'static str,
    pub kind: Kind,
    pub role: Role,
    pub meaning: &'static str,
}

macro_rules! resources {
    ($($constant:ident $name:literal $kind:ident $role:ident $meaning:literal;)*) => {
        $(pub const $constant: &str = $name;)*
        pub static TABLE: &[Resource] =
            &[$(Resource { name: $name, kind: Kind::$kind, role: Role::$role, meaning: $meaning }),*];
    };
}

resources! {
    NCPUS "ncpus" Count Consumed "CPUs.";
    MEM "mem" Size Consumed "Memory.";
    NGPUS "ngpus" Count Consumed "GPUs, counted against the node's `resources_available.ngpus`.";
    HOST "host" Word Matched "The host to run on.";
    VNODE "vnode" Word Matched "The node to run on.";
    ARCH "arch" Word Matched "The node's system: `linux`.";
    MPIPROCS "mpiprocs" Count Layout "Lines for the chunk in `PBS_NODEFILE`; one by default.";
    OMPTHREADS "ompthreads" Count Layout "`OMP_NUM_THREADS` and `NCPUS`; the chunk's `ncpus` by default.";
    WALLTIME "walltime" Duration JobWide "How long the job may run.";
    SELECT "select" Select JobWide "The chunks: `[count:]resource=value:...`, joined by `+`.";
    PLACE "place" Place JobWide "`free`, `pack`, `scatter` or `vscatter`, and `shared`, `excl` or `exclhost`.";
    NODECT "nodect" Count Reported "The number of chunks.";
    CPUT "cput" Duration Reported "CPU time.";
    CPUPERCENT "cpupercent" Count Reported "CPU time over walltime; 100 is one busy CPU.";
    VMEM "vmem" Size Reported "Virtual memory.";
}

pub fn find(name: &str) -> Option<&'static Resource> {
    TABLE.iter().find(|resource| resource.name.eq_ignore_ascii_case(name))
}

impl Resource {
    pub fn is_in_chunks(&self) -> bool {
        matches!(self.role, Role::Consumed | Role::Matched | Role::Layout)
    }
}

/// For advice: the names of the resources that pass a test.
pub fn names(wanted: impl Fn(&Resource) -> bool) -> String {
    TABLE
        .iter()
        .filter(|resource| wanted(resource))
        .map(|resource| resource.name)
        .collect::<Vec<_>>()
        .join(", ")
}
