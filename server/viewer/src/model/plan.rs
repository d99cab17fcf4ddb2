shown! {
    pub struct Plan {
        pub time: i64,
        /// How many bars there are, on all pages.
        pub total: usize,
        /// Planned starts, then reservations, then running jobs with the widest first.
        pub bars: Vec<Bar>,
    }

    #[derive(Copy)]
    pub enum BarKind {
        #[default]
        Running,
        Planned,
        Reservation,
    }

    /// A job, or one occurrence of a reservation. A standing one has its next 16.
    pub struct Bar {
        pub kind: BarKind,
        /// Without the server's name.
        pub id: String,
        pub name: String,
        pub user: String,
        pub start: i64,
        /// By its walltime. Null if it has none.
        pub end: Option<i64>,
        pub cpus: u64,
        /// Each once. Empty for a planned start, whose nodes may still change.
        pub nodes: Vec<String>,
    }
}

asked! {
    pub struct PlanQuery {
        pub offset: Option<usize>,
        /// 1,000 by default and 10,000 at most.
        pub limit: Option<usize>,
    }
}
