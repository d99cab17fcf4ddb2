//! Resources: what `-l` may ask for, what a node offers, and what a job has used.

use smol_str::SmolStr;

use crate::{BadValue, attribute::Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Part of a chunk, taken from the node while the job runs.
    Consumed,
    /// Part of a chunk, which the node's value must meet.
    Matched,
    /// Part of a chunk, which only shapes the job's environment.
    Layout,
    /// Part of a chunk, which limits the job and takes nothing from the node.
    Limited,
    /// For the whole job, taken from its queue and the server while it runs.
    Pooled,
    /// For the whole job, which the value of its queue and the server must meet, where they have one.
    Offered,
    /// For the whole job, as a limit or a setting.
    JobWide,
    /// A way to write the chunks.
    Shape,
    /// Shown, never asked for.
    Reported,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub name: SmolStr,
    pub kind: Kind,
    pub role: Role,
}

macro_rules! resources {
    ($($constant:ident $name:literal $kind:ident $role:ident $meaning:literal;)*) => {
        $(pub const $constant: &str = $name;)*
        pub static TABLE: [Resource; MEANINGS.len()] =
            [$(Resource { name: SmolStr::new_inline($name), kind: Kind::$kind, role: Role::$role }),*];
        /// In the order of the table.
        pub const MEANINGS: &[&str] = &[$($meaning),*];
    };
}

/// How many at the start of the table are consumed.
pub const CONSUMED: usize = 6;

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
    CLUSTER "cluster" Phrases Matched "The cluster that the site counts it in. `cl_NAME=True` is `cluster=NAME`, and `False` is `^NAME`.";
    SPEC "spec" Float Matched "The speed that the site gives its CPUs: at least this.";
    VMEM "vmem" Size Limited "Virtual memory, summed over the job's processes.";
    MPIPROCS "mpiprocs" Count Layout "Lines for the chunk in `PBS_NODEFILE`; one by default.";
    OMPTHREADS "ompthreads" Count Layout "`OMP_NUM_THREADS` and `NCPUS`; the chunk's `ncpus` by default.";
    WALLTIME "walltime" Duration JobWide "How long the job may run.";
    MIN_WALLTIME "min_walltime" Duration JobWide "In place of `walltime`: the least that is of use.";
    MAX_WALLTIME "max_walltime" Duration JobWide "With it, the most. The job gets as much of that as its queue allows, or less if it can then start before a reservation or a planned start.";
    CPUT "cput" Duration JobWide "CPU time, summed over the job's nodes.";
    PMEM "pmem" Size JobWide "Memory for each process.";
    PVMEM "pvmem" Size JobWide "Virtual memory for each process.";
    WD "wd" Boolean JobWide "Start in the folder that the job was submitted from.";
    PLACE "place" Place JobWide "`free`, `pack`, `scatter` or `vscatter`; `shared`, `excl` or `exclhost`; `group=RESOURCE`.";
    SELECT "select" Select Shape "The chunks: `[count:]resource=value:...`, joined by `+`.";
    NODES "nodes" Phrase Shape "Torque's chunks: `count` or a host, then `:ppn=P`, `:gpus=G` and `:property`, joined by `+`.";
    PROCS "procs" Count Shape "So many chunks of one CPU, anywhere.";
    FEATURE "feature" Phrase Shape "Boolean resources that every node must have, joined by `:`.";
    NODECT "nodect" Count Reported "The number of chunks.";
    CPUPERCENT "cpupercent" Count Reported "CPU time over walltime; 100 is one busy CPU.";
}

/// Among those that are built in.
pub fn find(name: &str) -> Option<&'static Resource> {
    TABLE.iter().find(|resource| resource.name.eq_ignore_ascii_case(name))
}

/// By one of this module's constants.
pub fn built_in(name: &'static str) -> &'static Resource {
    find(name).expect("the name is from the table")
}

impl Resource {
    pub fn is_in_chunks(&self) -> bool {
        matches!(self.role, Role::Consumed | Role::Matched | Role::Layout | Role::Limited)
    }

    /// PBS shows what is assigned of a node's sizes in kilobytes.
    pub fn show_assigned(&self, amount: u64) -> impl std::fmt::Display {
        std::fmt::from_fn(move |f| match self.kind {
            Kind::Size => write!(f, "{}", crate::size::Size::in_kb(amount)),
            Kind::Float => f.write_str(&self.show_amount(amount)),
            _ => f.write_str(itoa::Buffer::new().format(amount)),
        })
    }

    /// Whether a job has one amount of it, given or summed over its chunks.
    pub fn has_total(&self) -> bool {
        match self.role {
            Role::Consumed | Role::Limited | Role::Pooled => true,
            Role::JobWide | Role::Offered => self.kind.is_number(),
            _ => [NODECT, MPIPROCS].contains(&self.name.as_str()),
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Phrase | Kind::Phrases)
    }

    /// Checks a value that a job asks for. A boolean needs none, and `^` before a text excludes it.
    pub fn wanted(&self, value: &str) -> Result<String, BadValue> {
        match value.strip_prefix('^') {
            _ if self.is_text() && self.is_in_chunks() && value.contains([':', '+']) => {
                Err(BadValue::new(value, "a value for a chunk", "leave out : and +"))
            }
            Some(excluded) if self.is_text() && self.role != Role::Shape => {
                Ok(format!("^{}", self.kind.canonical_text(excluded)?))
            }
            _ if value.is_empty() && self.kind == Kind::Boolean => Ok("True".into()),
            _ => self.kind.canonical_text(value),
        }
    }

    pub fn amount(&self, value: impl AsRef<[u8]>) -> Option<u64> {
        self.kind.number(value.as_ref()).map(i64::unsigned_abs)
    }

    pub fn show_amount(&self, amount: u64) -> String {
        self.kind.show_number(i64::try_from(amount).unwrap_or(i64::MAX))
    }

    /// `mem=2gb`.
    pub fn show(&self, amount: u64) -> String {
        format!("{}={}", self.name, self.show_amount(amount))
    }
}
