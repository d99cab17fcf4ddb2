use super::{Format, Order};

shown! {
    /// Hours are of the jobs that run, and of those that ended in the period. Memory counts at its peak.
    pub struct User {
        pub name: String,
        pub running: u32,
        /// Live and not running, with each subjob counted.
        pub waiting: u64,
        pub finished: u32,
        /// How many of the running and finished are marked so.
        pub wasteful: u32,
        pub pressing: u32,
        /// What the running jobs hold, and use.
        pub cpus: u64,
        pub cpus_used: f64,
        /// In bytes.
        pub mem: u64,
        pub mem_used: u64,
        pub cpu_hours: f64,
        pub cpu_hours_used: f64,
        pub cpu_hours_wasted: f64,
        /// In GiB-hours.
        pub mem_hours: f64,
        pub mem_hours_used: f64,
        pub mem_hours_wasted: f64,
        /// The percent of the cluster's decayed usage, as `diagnose -f` has it.
        pub share: f64,
        /// The site's target for this user, or by default an equal share.
        pub share_target: Option<f64>,
    }

    pub struct UserPage {
        pub time: i64,
        pub total: usize,
        pub users: Vec<User>,
    }

    #[derive(Copy)]
    pub enum UserKey {
        Name,
        Running,
        Waiting,
        Finished,
        Wasteful,
        Cpus,
        Mem,
        CpuHours,
        #[default]
        CpuHoursWasted,
        MemHours,
        MemHoursWasted,
        Share,
    }
}

asked! {
    pub struct UserQuery {
        /// Words that must each be in the name, in any letter case.
        pub q: Option<String>,
        /// The period: how far back, in seconds. A week by default.
        pub seconds: Option<u32>,
        /// `cpu_hours_wasted` by default.
        pub sort: Option<UserKey>,
        /// `desc` by default.
        pub order: Option<Order>,
        pub offset: Option<usize>,
        /// 100 by default and 10,000 at most; for CSV both are 200,000.
        pub limit: Option<usize>,
        pub format: Option<Format>,
    }
}
