use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::{Format, Order};

shown! {
    /// A job, an array or a subjob. What an array asks for is for each subjob.
    pub struct Job {
        /// `12`, `13[]` or `13[4]`, without the server's name.
        #[cfg_attr(test, schema(value_type = String))]
        pub id: SmolStr,
        #[cfg_attr(test, schema(value_type = String))]
        pub name: SmolStr,
        #[cfg_attr(test, schema(value_type = String))]
        pub user: SmolStr,
        #[cfg_attr(test, schema(value_type = String))]
        pub queue: SmolStr,
        /// Empty if it names none.
        #[cfg_attr(test, schema(value_type = String))]
        pub account: SmolStr,
        pub state: JobState,
        pub submitted: i64,
        pub started: Option<i64>,
        pub ended: Option<i64>,
        pub exit_status: Option<i32>,
        pub cpus: u32,
        /// On average. Like all that is used, it is null until the job's node first reports.
        pub cpus_used: Option<f32>,
        pub gpus: u32,
        /// In bytes.
        pub mem: Option<u64>,
        /// Its peak.
        pub mem_used: Option<u64>,
        /// In seconds.
        pub walltime: Option<u32>,
        pub walltime_used: Option<u32>,
        /// It asked for much of these and uses little.
        pub wastes: Resources,
        /// It did not ask for these, and is at the limit that it was given by default.
        pub presses: Resources,
        /// Where it runs or ran, each once.
        #[cfg_attr(test, schema(value_type = Vec<String>))]
        pub nodes: Box<[SmolStr]>,
        /// Only for an array.
        pub subjobs: Option<Subjobs>,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    pub enum JobState {
        Running,
        Exiting,
        Suspended,
        /// An array that has started a subjob.
        Begun,
        #[default]
        Queued,
        Held,
        /// For its `qsub -a` time.
        Waiting,
        /// On its way to a peer.
        Transit,
        Succeeded,
        Failed,
        Deleted,
        Moved,
    }

    #[derive(Copy)]
    pub struct Resources {
        pub cpu: bool,
        pub mem: bool,
        pub time: bool,
    }

    #[derive(Copy)]
    pub struct Subjobs {
        pub queued: u32,
        pub running: u32,
        pub finished: u32,
    }

    pub struct JobPage {
        pub time: i64,
        /// How many match, on all pages.
        pub total: usize,
        pub jobs: Vec<Job>,
    }

    #[derive(Copy)]
    pub enum Scope {
        #[default]
        Live,
        Finished,
        All,
    }

    #[derive(Copy)]
    pub enum Mark {
        #[default]
        Wasteful,
        Pressing,
    }

    #[derive(Copy)]
    pub enum JobKey {
        #[default]
        Id,
        Name,
        User,
        Queue,
        State,
        Submitted,
        Started,
        Ended,
        Cpus,
        CpusUsed,
        Gpus,
        Mem,
        MemUsed,
        Walltime,
        WalltimeUsed,
    }

    pub struct JobDetail {
        pub time: i64,
        pub job: Job,
        /// Why it waits, where it runs or how it ended.
        pub comment: String,
        /// As `qstat -f` shows them to this caller, less the environment. Times are in seconds.
        pub attributes: BTreeMap<String, String>,
        /// As `tracejob` tells them, the earliest first.
        pub events: Vec<JobEvent>,
        /// Empty if it has not run, or ended too long ago.
        pub usage: Vec<UsagePoint>,
    }

    pub struct JobEvent {
        pub time: i64,
        pub text: String,
    }

    pub struct UsagePoint {
        pub time: i64,
        /// On average since the point before.
        pub cpus: f64,
        /// Bytes in use then.
        pub mem: u64,
    }

    /// What `checkjob` says of a job that waits.
    pub struct Outlook {
        pub time: i64,
        pub cause: Option<String>,
        /// Null if no estimate is possible.
        pub estimated_start: Option<i64>,
        /// The estimate is from the amount of work ahead, and not from scheduling that work.
        pub is_rough: bool,
        /// No job of lower priority may delay this.
        pub planned_start: Option<i64>,
        pub priority: Option<f64>,
        pub priority_parts: BTreeMap<String, f64>,
        pub ruled_out: Vec<RuledOut>,
        pub advice: Vec<Advice>,
    }

    pub struct RuledOut {
        pub why: String,
        pub count: u64,
        /// The first few.
        pub nodes: Vec<String>,
    }

    pub struct Advice {
        /// As for `qalter -l`.
        pub change: String,
        pub start: i64,
    }

    pub struct Changes {
        pub time: i64,
        /// The `since` of the next call.
        pub cursor: String,
        /// Forget every job that is not finished: this page and those after it list all the live ones.
        pub reset: bool,
        /// Call again at once.
        pub more: bool,
        /// Each as it is now, subjobs that have started among them.
        pub jobs: Vec<Job>,
        /// The ids of jobs that have gone and left no history.
        pub removed: Vec<String>,
    }
}

asked! {
    pub struct JobQuery {
        /// Words that must each be in the id, name, user, queue or account, in any letter case.
        pub q: Option<String>,
        /// `live` by default.
        pub scope: Option<Scope>,
        /// Any of these states, joined by commas.
        pub state: Option<String>,
        /// Any of these users, joined by commas.
        pub user: Option<String>,
        /// Any of these queues, joined by commas.
        pub queue: Option<String>,
        /// On any of these nodes, joined by commas. It lists subjobs in place of their arrays.
        pub node: Option<String>,
        /// It too lists subjobs in place of their arrays.
        pub mark: Option<Mark>,
        /// The subjobs that have started, of the array with this number.
        pub array: Option<u64>,
        /// `id` by default.
        pub sort: Option<JobKey>,
        /// `desc` by default.
        pub order: Option<Order>,
        pub offset: Option<usize>,
        /// 100 by default and 10,000 at most; for CSV both are 200,000.
        pub limit: Option<usize>,
        pub format: Option<Format>,
    }

    pub struct ChangesQuery {
        /// The last answer's `cursor`. Without it, every live job is listed.
        pub since: Option<String>,
        /// 1,000 by default and 10,000 at most.
        pub limit: Option<usize>,
    }
}
