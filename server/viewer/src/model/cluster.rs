use std::collections::BTreeMap;

use super::{Format, JobState, Order};

shown! {
    pub struct Overview {
        pub time: i64,
        pub is_scheduling: bool,
        /// How many job numbers have been given out.
        pub submitted: u64,
        pub cpus: Supply,
        /// In bytes.
        pub mem: Supply,
        pub gpus: Supply,
        pub queues: Vec<Queue>,
        /// Of all queues.
        pub waits: Waits,
        pub heads: Vec<Head>,
        /// How many nodes are in each state.
        pub nodes: BTreeMap<NodeState, usize>,
    }

    /// What is neither allocated nor free is on nodes that are down, offline or held exclusively.
    #[derive(Copy)]
    pub struct Supply {
        pub total: u64,
        pub allocated: u64,
        /// By jobs, lately. Null for GPUs, whose use is not measured.
        pub used: Option<f64>,
        pub free: u64,
    }

    pub struct Queue {
        pub name: String,
        pub is_reservation: bool,
        /// It takes jobs.
        pub is_enabled: bool,
        /// It runs them.
        pub is_started: bool,
        /// Live jobs by state. An array counts once, and each subjob that runs once more.
        pub jobs: BTreeMap<JobState, u32>,
        pub waits: Waits,
    }

    /// In seconds since they became free to run, of the jobs that the caller may see. Null if there are none.
    #[derive(Copy)]
    pub struct Waits {
        /// Of the jobs that wait only for room.
        pub median: Option<i64>,
        pub longest: Option<i64>,
        /// What the running jobs waited.
        pub median_of_running: Option<i64>,
    }

    pub struct Head {
        pub name: String,
        pub is_witness: bool,
        pub is_leader: bool,
        pub is_answering: bool,
        /// Log entries that it lacks.
        pub lag: u64,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    pub enum NodeState {
        #[default]
        Idle,
        /// It runs jobs and has CPUs free.
        Partial,
        Full,
        Offline,
        Down,
    }

    pub struct Node {
        pub name: String,
        pub state: NodeState,
        pub comment: String,
        pub jobs: usize,
        pub cpus: Supply,
        pub mem: Supply,
        pub gpus: Supply,
    }

    pub struct NodePage {
        pub time: i64,
        pub total: usize,
        pub nodes: Vec<Node>,
    }

    #[derive(Copy)]
    pub enum NodeKey {
        #[default]
        Name,
        State,
        Jobs,
        FreeCpus,
        FreeMem,
        FreeGpus,
    }

    /// Columns of equal length. A value holds until the next time.
    pub struct Series {
        pub times: Vec<i64>,
        pub free_cpus: Vec<u64>,
        /// In bytes.
        pub free_mem: Vec<u64>,
    }
}

asked! {
    pub struct NodeQuery {
        /// Words that must each be in the name or the comment, in any letter case.
        pub q: Option<String>,
        /// `name` by default.
        pub sort: Option<NodeKey>,
        /// `asc` by default.
        pub order: Option<Order>,
        pub offset: Option<usize>,
        /// 1,000 by default and 100,000 at most; for CSV both are 200,000.
        pub limit: Option<usize>,
        pub format: Option<Format>,
    }

    pub struct SeriesQuery {
        /// The sum of these nodes, joined by commas, and not the whole cluster. 1,000 at most.
        pub node: Option<String>,
        /// How far back, in seconds. A day by default.
        pub seconds: Option<u32>,
    }
}
