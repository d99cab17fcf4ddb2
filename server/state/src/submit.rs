//! Makes a job from a submission.

use std::sync::Arc;

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Attributes, Change, Entry, Kind, Object, Privilege, job, server},
    error,
    indices::Indices,
    job_id::{JobId, names_server},
    nearest, quoted, resource, unquoted,
};
use qorum_proto::{Caller, Refusal, Submission};

use crate::{
    Actor, Answer, Array, Class, Digest, Event, Job, Name, Record, Shelf, State, alter,
    request::Rules,
    routing::{Admitted, Applicant},
};

impl State {
    pub(crate) fn submit(
        &mut self,
        caller: &Caller,
        submission: Submission,
        hops: u32,
        events: &mut Vec<Event>,
    ) -> Result<Answer, Refusal> {
        self.may_submit(caller)?;
        let privilege = self.privilege(caller).max(Privilege::Owner);
        let mut asked = Attributes::default();
        for setting in &submission.settings {
            alter::set(
                &Change::check(Object::Job, setting, &self.catalogue)?,
                caller,
                privilege,
                &mut asked,
            )?;
        }
        let asks_for = |name| asked.resource(job::RESOURCES, name).is_some();
        if asks_for(resource::PLACE)
            && ![resource::SELECT, resource::NODES, resource::PROCS].into_iter().any(asks_for)
        {
            return Err(error::PLACE_WITHOUT_SELECT.because("say what to place, such as -l select=2:ncpus=1"));
        }
        self.check_qos(caller, &asked)?;
        let array = self.array_of(&asked)?;
        if asked.is_true(job::INTERACTIVE) {
            if array.is_some() {
                return Err(
                    error::ILLEGAL_VALUE.because("an array cannot be interactive: leave out -I or -J")
                );
            }
            asked.set(job::RERUNNABLE, "False");
        }
        if caller.from_peer {
            if asked.is_true(job::INTERACTIVE) {
                return Err(
                    error::UNSUPPORTED.because("an interactive job must be submitted on its own cluster")
                );
            }
            asked.set(job::HOPS, hops.saturating_add(1).to_string());
        }
        let id = JobId::whole(self.next_sequence);
        alter::check_and_expand(&mut asked, &caller.user, id.sequence, array.is_some(), self.name())?;
        let asked = with_origin(&asked, caller, &submission.workdir, id.sequence, array.is_some())?;
        let subjobs = array.as_ref().map(|array| array.waiting_count());
        let applicant =
            Applicant::new(caller.user.as_str().into(), &caller.groups, &asked, subjobs, self.now);
        let Admitted { class, attributes } = self.admit(&applicant, &asked, &submission.destination)?;

        let [program, environment] =
            [submission.program, submission.environment].map(Option::unwrap_or_default);
        let answer = Answer::Submitted { sequence: id.sequence, is_array: array.is_some() };
        let mut job = Job {
            id,
            class,
            attributes: Attributes::default(),
            program: Digest::from_bytes(&program.digest),
            environment: Digest::from_bytes(&environment.digest),
            submitted: self.now,
            modified: self.now,
            eligible: None,
            run_count: 0,
            failed_launches: 0,
            held: false,
            interactive: false,
            blocked: false,
            early: false,
            forgotten: false,
            rank: id.sequence,
            follows: None,
            first_priority: 0,
            backfills_before: self.backfills,
            charged_bytes: 0,
            departure: None,
            deleted_by: None,
            execution: None,
            array,
            ending: None,
        };
        job.set_attributes(attributes, self.now);
        let factors = self.merit(&job.class, self.now).factors(self, &job, self.now, false);
        job.first_priority = factors.total(&self.policy).round() as i64;
        let depends = job.attributes.get(job::DEPEND).is_some();
        let knot = depends
            .then(|| self.knot(&Actor::new(self, caller), &job, &submission.precursors))
            .transpose()?;
        let blobs =
            [(Shelf::Programs, job.program, program), (Shelf::Environments, job.environment, environment)];
        let new: Vec<_> = blobs
            .into_iter()
            .filter(|(shelf, digest, _)| !self.jobs.blobs(*shelf).contains_key(digest))
            .collect();
        let bytes = job.attributes.packed().len()
            + knot.as_ref().map_or(0, |knot| knot.bytes())
            + new.iter().map(|(.., blob)| blob.content.len()).sum::<usize>();
        job.charged_bytes = bytes.try_into().unwrap_or(u32::MAX);
        self.check_share(&job)?;
        events.extend(
            new.into_iter().map(|(shelf, digest, blob)| Event::BlobAdded(shelf, digest, blob.content)),
        );
        self.next_sequence += 1;
        let job = self.put(job);
        self.record(Record::Queued(job), events);
        knot.into_iter().for_each(|knot| self.tie(id, knot, events));
        Ok(answer)
    }

    /// The queue in `queue`, `queue@server` or `@server`, which is empty if left out.
    pub fn queue_in<'a>(&self, destination: &'a str) -> Result<&'a str, Refusal> {
        match destination.split_once('@') {
            Some((_, server)) if !names_server(server, self.name()) => {
                Err(error::other_server(server, self.name()))
            }
            Some((queue, _)) => Ok(queue),
            None => Ok(destination),
        }
    }

    pub fn unknown_queue(&self, name: &str) -> Refusal {
        const SHOWN: usize = 20;
        if let Some(meant) = nearest(name, self.queues.keys().map(|name| &**name)) {
            return error::UNKNOWN_QUEUE
                .because(format!("there is no queue {}: did you mean {meant}?", quoted(name)));
        }
        let known: Vec<&str> = self.queues.keys().take(SHOWN).map(|name| &**name).collect();
        let more = if self.queues.len() > SHOWN { " and more" } else { "" };
        error::UNKNOWN_QUEUE.because(format!(
            "there is no queue {}; there is {}{more}",
            quoted(name),
            known.join(", ")
        ))
    }

    pub(crate) fn rules(&self, queue: &str) -> Rules<'_> {
        let (queue_name, queue) = self.queues.get_key_value(queue).expect("the queue exists");
        Rules { queue_name, queue, server: &self.attributes, catalogue: &self.catalogue }
    }

    fn array_of(&self, asked: &Attributes) -> Result<Option<Box<Array>>, Refusal> {
        let Some(indices) = asked.text(job::INDICES) else { return Ok(None) };
        let indices: Indices = indices.parse().map_err(|bad| error::ILLEGAL_VALUE.because(bad))?;
        let most =
            self.setting(server::MAX_ARRAY_SIZE).and_then(|most| Kind::Count.number(most)).unwrap_or(0);
        if i64::from(indices.count()) > most {
            let advice = format!("it has {} subjobs, and max_array_size is {most}", indices.count());
            return Err(error::ARRAY_TOO_LARGE.because(advice));
        }
        Ok(Some(Box::new(Array::new(indices))))
    }

    /// Refuses a request that the nodes could never satisfy.
    pub(crate) fn class_of(
        &self,
        user: Name,
        queue: Name,
        completed: &Attributes,
    ) -> Result<Arc<Class>, Refusal> {
        let class = Class::of(user, queue, completed, self).ok_or(error::ILLEGAL_VALUE)?;
        if let Some(reason) = (!class.is_routing).then(|| self.impossibility(&class)).flatten() {
            let select = completed.resource(job::RESOURCES, resource::SELECT).unwrap_or_default();
            let filled = completed.get(job::SCHEDSELECT).filter(|filled| *filled != select);
            let filled = filled.map(|filled| format!(" (with defaults, its select is {})", quoted(filled)));
            let advice = format!("the job could never run: {reason}{}", filled.unwrap_or_default());
            return Err(error::EXCEEDS_LIMITS.because(advice));
        }
        Ok(self.jobs.shared(class))
    }
}

/// Adds who submitted it, and the output paths that were not given.
fn with_origin(
    asked: &Attributes,
    caller: &Caller,
    workdir: &[u8],
    sequence: u64,
    is_array: bool,
) -> Result<Attributes, Refusal> {
    let workdir = Kind::Path.canonical(workdir).map_err(|bad| error::ILLEGAL_VALUE.because(bad))?;
    let name = asked.text(job::NAME).unwrap_or("STDIN");
    let index = if is_array { ".^array_index^" } else { "" };
    let [output, errors] = ['o', 'e'].map(|stream| {
        let file = format!("/{name}.{stream}{sequence}{index}");
        [caller.host.as_bytes(), b":", workdir.trim_end_with(|c| c == '/'), file.as_bytes()].concat()
    });
    let groups = asked.text(job::GROUP_LIST).into_iter().flat_map(|list| list.split(','));
    let mut groups = groups.map(alter::without_host);
    let group = groups.next().unwrap_or(&caller.group);
    if groups.any(|other| other != group) {
        return Err(error::BAD_GROUP.because("a job has one group on all hosts: name only that"));
    }
    if group != caller.group && !caller.groups.split(',').any(|own| own == group) {
        return Err(error::BAD_GROUP.because(format!(
            "{} is not in the group {}",
            caller.user,
            unquoted(group)
        )));
    }
    let origin = [
        (job::OUTPUT_PATH, &output[..]),
        (job::ERROR_PATH, &errors[..]),
        (job::GROUP, group.as_bytes()),
        (job::SUBMIT_HOST, caller.host.as_bytes()),
    ];
    Ok(origin
        .into_iter()
        .map(|(key, value)| Entry { key, resource: "", value })
        .chain(asked.iter())
        .collect())
}
