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
    /// Part of a chunk, which limits the job and takes nothing from the node.
    Limited,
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
    NCPUS "ncpus" Count Consumed "CPUs. The job is pinned to them, or held to their time.";
    MEM "mem" Size Consumed "Memory, as a hard limit.";
    NGPUS "ngpus" Count Consumed "GPUs, which no other job can use meanwhile.";
    SCRATCH_LOCAL "scratch_local" Size Consumed "Space in a `SCRATCHDIR` on the node's own disk.";
    SCRATCH_SSD "scratch_ssd" Size Consumed "The same on its SSD.";
    SCRATCH_SHARED "scratch_shared" Size Consumed "The same on a file system that nodes share.";
    SCRATCH_SHM "scratch_shm" Boolean Matched "A `SCRATCHDIR` in memory, counted against `mem`.";
    HOST "host" Word Matched "The host to run on.";
    VNODE "vnode" Word Matched "The node to run on.";
    ARCH "arch" Word Matched "The node's system: `linux`.";
    CPU_VENDOR "cpu_vendor" Word Matched "Who made its CPUs, such as `amd` or `intel`.";
    OS "os" Word Matched "Its distribution and release, such as `debian12`.";
    OSFAMILY "osfamily" Word Matched "Its family of distributions, such as `debian`, `redhat` or `suse`.";
    VMEM "vmem" Size Limited "Virtual memory, summed over the job's processes.";
    MPIPROCS "mpiprocs" Count Layout "Lines for the chunk in `PBS_NODEFILE`; one by default.";
    OMPTHREADS "ompthreads" Count Layout "`OMP_NUM_THREADS` and `NCPUS`; the chunk's `ncpus` by default.";
    WALLTIME "walltime" Duration JobWide "How long the job may run.";
    CPUT "cput" Duration JobWide "CPU time, summed over the job's nodes.";
    PMEM "pmem" Size JobWide "Memory for each process.";
    PVMEM "pvmem" Size JobWide "Virtual memory for each process.";
    SELECT "select" Select JobWide "The chunks: `[count:]resource=value:...`, joined by `+`.";
    PLACE "place" Place JobWide "`free`, `pack`, `scatter` or `vscatter`, and `shared`, `excl` or `exclhost`.";
    NODECT "nodect" Count Reported "The number of chunks.";
    CPUPERCENT "cpupercent" Count Reported "CPU time over walltime; 100 is one busy CPU.";
}

pub fn find(name: &str) -> Option<&'static Resource> {
    TABLE.iter().find(|resource| resource.name.eq_ignore_ascii_case(name))
}

impl Resource {
    pub fn is_in_chunks(&self) -> bool {
        matches!(self.role, Role::Consumed | Role::Matched | Role::Layout | Role::Limited)
    }

    /// Whether a job has one amount of it, given or summed over its chunks.
    pub fn has_total(&self) -> bool {
        match self.role {
            Role::Consumed | Role::Limited => true,
            Role::JobWide => matches!(self.kind, Kind::Size | Kind::Duration),
            _ => [NODECT, MPIPROCS].contains(&self.name),
        }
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
