//! The terms of a job's priority: four parts, each the weighted sum of some factors.

pub struct Definition {
    pub term: Term,
    /// The part that a factor belongs to.
    pub part: Option<Term>,
    pub weight: f64,
    pub cap: f64,
    pub meaning: &'static str,
}

const NONE: f64 = f64::INFINITY;

macro_rules! terms {
    ($($term:ident $name:literal $(in $part:ident)?, $weight:literal, $cap:expr, $meaning:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Term { $($term),* }
        pub const NAMES: &[&str] = &[$($name),*];
        /// In the order of [`Term`].
        pub const TERMS: [Definition; NAMES.len()] = [$(Definition {
            term: Term::$term,
            part: [$(Some(Term::$part),)? None][0],
            weight: $weight,
            cap: $cap,
            meaning: $meaning,
        }),*];
    };
}

terms! {
    Credentials "credentials", 1.0, NONE, "Whose it is.";
    Fairshare "fairshare", 1.0, NONE, "How little they have used.";
    Service "service", 1.0, NONE, "How it has been served.";
    Size "size", 1.0, NONE, "How large it is.";
    User "user" in Credentials, 1.0, NONE, "Its entry in `user_priority`.";
    Group "group" in Credentials, 1.0, NONE, "Its entry in `group_priority`.";
    Account "account" in Credentials, 1.0, NONE, "Its entry in `account_priority`.";
    Qos "qos" in Credentials, 1.0, NONE, "Its entry in `qos_priority`.";
    Queue "queue" in Credentials, 1_000_000.0, NONE, "Its queue's `Priority`.";
    UserShare "user_share" in Fairshare, 2.0, NONE, "Its user's target less their usage, in percent.";
    GroupShare "group_share" in Fairshare, 2.0, NONE, "The same for its group, if that has a target.";
    ProjectShare "project_share" in Fairshare, 2.0, NONE, "The same for its project.";
    QueueTime "qtime" in Service, 0.01, NONE, "Minutes since it became free to run.";
    Bypass "bypass" in Service, 0.0, NONE, "Jobs backfilled since then.";
    Expansion "xfactor" in Service, 100.0, 100.0, "1 + (that wait + `head_start`) / its predicted run time.";
    Starving "starving" in Service, 4_000.0, NONE, "That wait over `max_starve`, once that is 1; 15 more if it holds a planned start.";
    Interactive "interactive" in Service, 50_000.0, NONE, "1 for `qsub -I` of one chunk, unless its user has such a job running.";
    Planned "planned" in Service, 100.0, NONE, "1 if it holds a planned start.";
    Procs "procs" in Size, 0.0, NONE, "Its CPUs.";
}

impl Term {
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }
}
