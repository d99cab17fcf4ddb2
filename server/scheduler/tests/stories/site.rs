//! A site with a leader's scheduler.

use std::ops::{Deref, DerefMut};

use qorum_common::job_id::JobId;
use qorum_proto::{End, Object, Outlook, Refusal, Reserve, ask, command, end::Outcome, manage::Verb};
use qorum_scheduler::{Explainer, Promises, Scene, UpNodes, schedule};
use qorum_state::{
    Answer, Event, Job, JobState, letter_of,
    testing::{self, caller, management, settings},
};

pub const HOUR: i64 = 3600;

pub struct Site {
    site: testing::Site,
    pub up: UpNodes,
    promises: Promises,
}

impl Deref for Site {
    type Target = testing::Site;

    fn deref(&self) -> &testing::Site {
        &self.site
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut testing::Site {
        &mut self.site
    }
}

impl Site {
    pub fn with_nodes(count: u32, ncpus: u32) -> Self {
        let mut site = Self {
            site: testing::Site::with_nodes(count, ncpus),
            up: UpNodes::new(),
            promises: Promises::default(),
        };
        site.bring_all_up();
        site
    }

    pub fn bring_all_up(&mut self) {
        self.up = self.state.nodes.keys().map(|name| (name.clone(), "boot".to_owned())).collect();
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { state: &self.state, up: &self.up, promises: &self.promises, now: self.time }
    }

    #[track_caller]
    pub fn set(&mut self, object: Object, names: &str, words: &str) {
        self.must("root", management(Verb::Set, object, names, words));
    }

    /// So many `seats` on the server.
    pub fn add_licences(&mut self, count: u32) {
        self.must("root", management(Verb::Create, Object::Resource, "seats", "type=long flag=q"));
        self.set(Object::Server, "", &format!("resources_available.seats={count}"));
    }

    /// Makes a queue, and makes it the default.
    pub fn use_queue(&mut self, name: &str, words: &str) {
        let _ = self.ask(
            "root",
            management(
                Verb::Create,
                Object::Queue,
                name,
                &format!("queue_type=e enabled=t started=t {words}"),
            ),
        );
        self.set(Object::Server, "", &format!("default_queue={name}"));
    }

    /// One pass, as `job:node+node` for each start. The state must accept every one.
    pub fn pass(&mut self) -> Vec<String> {
        let (decisions, promises) = schedule(self.scene());
        self.promises = promises;
        let id = |sequence, index| JobId { sequence, index }.text(false, "").replace('.', "");
        let shown = decisions
            .starts
            .iter()
            .map(|start| format!("{}:{}", id(start.sequence, start.index), start.nodes.join("+")));
        let (shown, before): (Vec<String>, usize) = (shown.collect(), self.events.len());
        self.apply(command::Kind::StartRuns(decisions));
        assert_eq!(
            self.events[before..].iter().filter(|event| matches!(event, Event::Started(_))).count(),
            shown.len()
        );
        shown
    }

    #[track_caller]
    pub fn running(&mut self, user: &str, words: &str) -> JobId {
        let id = self.qsub(user, words);
        self.pass();
        assert_eq!(self.status(id), JobState::Running);
        id
    }

    pub fn finish(&mut self, id: JobId) {
        let holders = self.job(id).execution.as_ref().unwrap().holders.clone();
        for node in holders.keys() {
            self.end_on(node, id, End { outcome: Outcome::Exited.into(), ..Default::default() });
        }
    }

    /// Ends what is over, and starts what can start.
    pub fn catch_up(&mut self) {
        loop {
            self.settle();
            let is_over = |job: &Job| job.latest_end() <= self.time || job.state() == JobState::Exiting;
            let over: Vec<JobId> =
                self.state.jobs.running().filter(|job| is_over(job)).map(|job| job.id).collect();
            over.iter().for_each(|id| self.finish(*id));
            let before = self.events.len();
            if self.pass().is_empty() && over.is_empty() && self.events.len() == before {
                return;
            }
        }
    }

    /// Jobs take their whole walltimes.
    pub fn advance(&mut self, seconds: i64) {
        let until = self.time + seconds;
        self.catch_up();
        while self.time < until {
            let end = self.state.jobs.ends().get_min().map(|(end, _)| *end);
            self.time = end.into_iter().chain(self.state.next_appointment()).fold(until, i64::min);
            self.catch_up();
        }
    }

    pub fn job(&self, id: JobId) -> &Job {
        self.state.jobs.get(id).expect("it is live")
    }

    pub fn status(&self, id: JobId) -> JobState {
        self.state.jobs.get(id).map_or(JobState::Finished, |job| job.state())
    }

    /// Of its first run.
    pub fn start_of(&self, id: JobId) -> Option<i64> {
        self.events.iter().find_map(|event| match event {
            Event::Started(job) if job.id == id || job.id.array() == id => {
                Some(job.execution.as_ref()?.started)
            }
            _ => None,
        })
    }

    pub fn comment(&self, id: JobId) -> String {
        Explainer::new(self.scene()).comment(self.job(id)).to_owned()
    }

    pub fn planned_start(&self, id: JobId) -> Option<i64> {
        Explainer::new(self.scene()).planned_start(self.job(id))
    }

    pub fn checkjob(&self, id: JobId) -> Outlook {
        self.scene().examine(self.job(id), true)
    }

    /// As the leader does it. Gives the queue.
    pub fn request(&mut self, user: &str, mut request: Reserve) -> Result<String, Refusal> {
        if let Some(draft) =
            self.state.draft(&caller(user), &request, self.time).ok().filter(|draft| draft.needs_room)
        {
            match self.scene().find_room(&draft) {
                Ok(seatings) => request.seatings = seatings,
                Err(why) => request.denial = why,
            }
        }
        let (letter, revision) = (letter_of(&request), self.state.reservations.revision);
        match self.ask(user, ask::Kind::Reserve(Reserve { revision, ..request })) {
            Answer::Submitted { sequence, .. } => Ok(format!("{letter}{sequence}")),
            Answer::Done(refusals) => Err(refusals[0].clone()),
        }
    }

    /// From so many seconds on, for so many.
    pub fn booking(&self, start: i64, seconds: i64, words: &str) -> Reserve {
        let words = format!("reserve_start={} reserve_duration={seconds} {words}", self.time + start);
        Reserve { settings: settings(&words), ..Reserve::default() }
    }

    pub fn reserve(&mut self, user: &str, start: i64, seconds: i64, words: &str) -> Result<String, Refusal> {
        self.request(user, self.booking(start, seconds, words))
    }

    pub fn qsub_to(&mut self, user: &str, queue: &str, words: &str) -> Result<JobId, Refusal> {
        let ask::Kind::Submission(mut job) = testing::submission(words) else { unreachable!() };
        job.destination = queue.into();
        let id = JobId::whole(self.state.next_sequence);
        self.refusal(user, ask::Kind::Submission(job)).map_or(Ok(id), Err)
    }
}
