//! A site that tests drive in a user's words, on a clock that they own.

use qorum_common::job_id::JobId;
use qorum_proto::{
    Ask, Blob, Caller, ChangeJobs, Command, End, EndRuns, JobAction, Manage, NodeFacts, Object, Refusal,
    RegisterNode, RouteJobs, Setting, StartRuns, Submission, ask, command, end::Outcome, job_action,
    manage::Verb, setting::Operation, start_runs::Start,
};

use crate::{Answer, Event, State};

pub struct Site {
    pub state: State,
    pub time: i64,
    /// Everything that has happened.
    pub events: Vec<Event>,
    requests: u128,
}

/// `root` is an administrator.
pub fn caller(user: &str) -> Caller {
    let root = user == "root";
    Caller {
        user: user.into(),
        group: "staff".into(),
        host: "login".into(),
        root,
        administrator: root,
        on_node: false,
        groups: "staff".into(),
        from_peer: false,
    }
}

/// Words such as `Job_Name=a`, `Hold_Types+=u` or `Resource_List.ncpus=2`. One with no `=` unsets.
pub fn settings(words: &str) -> Vec<Setting> {
    let setting = |word: &str| {
        let (name, operation, value) = match word.split_once('=') {
            Some((name, value)) if name.ends_with('+') => (&name[..name.len() - 1], Operation::Add, value),
            Some((name, value)) if name.ends_with('-') => {
                (&name[..name.len() - 1], Operation::Subtract, value)
            }
            Some((name, value)) => (name, Operation::Set, value),
            None => (word, Operation::Unset, ""),
        };
        let (attribute, resource) = name.split_once('.').unwrap_or((name, ""));
        let attribute = if attribute == "l" { "Resource_List" } else { attribute };
        let value = value.to_owned().into();
        Setting { attribute: attribute.into(), resource: resource.into(), operation: operation.into(), value }
    };
    words.split_whitespace().map(setting).collect()
}

/// A job with these settings, where `l.` is short for `Resource_List.`.
pub fn submission(words: &str) -> ask::Kind {
    let blob = |content: &'static str| {
        Some(Blob { digest: format!("{content:16}").into(), content: content.into() })
    };
    let (program, environment) = (blob("\n\x04true"), blob("A=1\0"));
    ask::Kind::Submission(Submission {
        destination: String::new(),
        settings: settings(words),
        workdir: "/work".into(),
        program,
        environment,
        precursors: Vec::new(),
    })
}

pub fn deletion(jobs: &str, force: bool) -> ask::Kind {
    change_jobs(jobs, job_action::Kind::Delete(job_action::Delete { force, forget: false }))
}

pub fn alteration(jobs: &str, words: &str) -> ask::Kind {
    change_jobs(jobs, job_action::Kind::Alter(job_action::Alter { settings: settings(words) }))
}

pub fn change_jobs(jobs: &str, kind: job_action::Kind) -> ask::Kind {
    let jobs = jobs.split_whitespace().map(str::to_owned).collect();
    ask::Kind::ChangeJobs(ChangeJobs {
        jobs,
        action: Some(JobAction { kind: Some(kind) }),
        precursors: Vec::new(),
    })
}

pub fn management(verb: Verb, object: Object, names: &str, words: &str) -> ask::Kind {
    let names = names.split_whitespace().map(str::to_owned).collect();
    ask::Kind::Manage(Manage { verb: verb.into(), object: object.into(), names, settings: settings(words) })
}

pub fn request(number: u128, user: &str, kind: ask::Kind) -> Ask {
    Ask {
        key: number.to_be_bytes().to_vec().into(),
        age_seconds: 0,
        caller: Some(caller(user)),
        kind: Some(kind),
    }
}

impl Site {
    /// Nodes `n1`, `n2`... with 8gb each.
    pub fn with_nodes(count: u32, ncpus: u32) -> Self {
        let mut site =
            Self { state: State::found(1, "head", Vec::new()), time: 1_000, events: Vec::new(), requests: 0 };
        for number in 1..=count {
            let facts = Some(NodeFacts { ncpus, mem_bytes: 8 << 30, ..NodeFacts::default() });
            site.apply(command::Kind::RegisterNode(RegisterNode { name: format!("n{number}"), facts }));
        }
        site
    }

    pub fn apply(&mut self, kind: command::Kind) {
        self.state.apply(Command { time: self.time, kind: Some(kind) }, &mut self.events);
    }

    pub fn ask(&mut self, user: &str, kind: ask::Kind) -> Answer {
        self.requests += 1;
        self.send(request(self.requests, user, kind))
    }

    pub fn send(&mut self, ask: Ask) -> Answer {
        self.apply(command::Kind::Ask(ask));
        self.settle();
        let answer = self.events.iter().rev().find_map(|event| match event {
            Event::Answered(_, answer) => Some(answer.clone()),
            _ => None,
        });
        answer.expect("the request was answered")
    }

    /// Does what the leader would find due.
    pub fn settle(&mut self) {
        while self.state.has_work_due(self.time) {
            self.apply(command::Kind::ContinueBulk(Default::default()));
        }
        let sequences = self.state.routable(&mut None);
        if !sequences.is_empty() {
            self.apply(command::Kind::RouteJobs(RouteJobs { sequences }));
            self.settle();
        }
    }

    /// The first refusal, if there is any.
    pub fn refusal(&mut self, user: &str, kind: ask::Kind) -> Option<Refusal> {
        match self.ask(user, kind) {
            Answer::Done(refusals) => refusals.first().cloned(),
            Answer::Submitted { .. } => None,
        }
    }

    #[track_caller]
    pub fn must(&mut self, user: &str, kind: ask::Kind) {
        assert_eq!(self.refusal(user, kind), None);
    }

    #[track_caller]
    pub fn qsub(&mut self, user: &str, words: &str) -> JobId {
        self.must(user, submission(words));
        JobId::whole(self.state.next_sequence - 1)
    }

    /// With a node for each chunk, parted by spaces.
    pub fn start(&mut self, id: JobId, nodes: &str) {
        let nodes = nodes.split(' ').map(str::to_owned).collect();
        let starts = vec![Start { sequence: id.sequence, index: id.index, nodes, ..Start::default() }];
        self.apply(command::Kind::StartRuns(StartRuns { starts, preemptions: Vec::new() }));
    }

    /// Its first node reports the end of a job's current run.
    pub fn end(&mut self, id: JobId, outcome: Outcome, exit_status: i32) {
        let node = self.state.jobs.get(id).and_then(|job| job.first_node()).expect("the job is running");
        let end = End { outcome: outcome.into(), exit_status, note: "why".into(), ..End::default() };
        self.end_on(&node.clone(), id, end);
    }

    pub fn end_on(&mut self, node: &str, id: JobId, end: End) {
        let run = self.state.jobs.get(id).map(|job| job.run().into());
        self.apply(command::Kind::EndRuns(EndRuns { node: node.into(), ends: vec![End { run, ..end }] }));
    }
}
