//! The mail that jobs and reservations ask for. It waits in the state until the leader has handed it over, so that a new
//! leader neither loses it nor sends all of it again.

use std::fmt::Write;

use bstr::ByteSlice;
use imbl::{OrdMap, Vector};
use qorum_common::{
    attribute::{job, reservation},
    duration::Seconds,
    exit_status,
    size::Size,
};
use qorum_proto::Letter;

use crate::{BY_SERVER, Job, Reservation, State};

/// Past this many letters that wait, each recipient's news goes into one digest.
const MOST_LETTERS: usize = 10_000;
const MOST_DIGESTS: usize = 10_000;
const NOTE_CHARACTERS: usize = 900;
/// Digests are sent once nothing has been added for so long, which a pipe through `xargs` never pauses.
const QUIET_SECONDS: i64 = 3;
const LONGEST_GATHERING_SECONDS: i64 = 60;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outbox {
    /// The number of the letter before the first.
    pub sent: u64,
    pub letters: Vector<Letter>,
    /// By recipients.
    pub(crate) digests: OrdMap<String, Letter>,
    /// When the first digest was begun, and the last was added to.
    pub(crate) gathering: (i64, i64),
}

impl Outbox {
    pub(crate) fn has_digests_due(&self, now: i64) -> bool {
        let (begun, changed) = self.gathering;
        !self.digests.is_empty()
            && self.letters.len() < MOST_LETTERS
            && (now.abs_diff(changed) > QUIET_SECONDS as u64 || now - begun >= LONGEST_GATHERING_SECONDS)
    }

    pub(crate) fn close_digests(&mut self, now: i64) {
        if self.has_digests_due(now) {
            self.letters.extend(std::mem::take(&mut self.digests).into_iter().map(|(_, digest)| digest));
        }
    }

    pub(crate) fn forget_through(&mut self, number: u64) {
        while self.sent < number && self.letters.pop_front().is_some() {
            self.sent += 1;
        }
    }
}

fn wants(job: &Job, point: u8) -> bool {
    let points = job.attributes.get(job::MAIL_POINTS).unwrap_or(b"a");
    points.contains(&point) && (job.id.index.is_none() || points.contains(&b'j'))
}

impl State {
    pub(crate) fn mail_start(&mut self, job: &Job) {
        if wants(job, b'b') {
            self.post(job, false, || "Begun execution\n".into());
        }
    }

    /// Its end is not told again, so that deleting many jobs sends one message.
    pub(crate) fn mail_deletion(&mut self, job: &Job, by: &str) {
        let is_owners = by.split_once('@').is_some_and(|(user, _)| *user == *job.class.user);
        if job.deleted_by.is_none()
            && ((!is_owners && wants(job, b'a')) || (job.has_started() && wants(job, b'e')))
        {
            self.post(job, true, || match by {
                BY_SERVER => aborted(&job.attributes.get(job::COMMENT).unwrap_or_default().to_str_lossy()),
                _ => format!("Job to be deleted at request of {by}\n"),
            });
        }
    }

    pub(crate) fn mail_hold(&mut self, job: &Job, comment: &str) {
        if wants(job, b'a') {
            self.post(job, true, || line(comment));
        }
    }

    pub(crate) fn mail_end(&mut self, job: &Job) {
        let Some(ending) =
            job.ending.as_deref().filter(|_| job.deleted_by.is_none() && job.departure.is_none())
        else {
            return;
        };
        let is_aborted = ending.exit_status.is_none_or(|status| status < 0) && job.execution.is_some();
        let is_wanted = (wants(job, b'e') && job.has_started()) || (is_aborted && wants(job, b'a'));
        if !is_wanted {
            return;
        }
        self.post(job, false, || {
            let mut text = match ending.exit_status.and_then(exit_status::exceeded) {
                Some(resource) => aborted(&format!("Job exceeded resource {resource}")),
                None if is_aborted => aborted("Job could not run to its end"),
                None => "Execution terminated\n".into(),
            };
            text.extend(ending.exit_status.map(|status| format!("Exit_status={status}\n")));
            for usage in ending.usage.iter() {
                for (name, value) in [
                    ("cpupercent", usage.cpu_percent().to_string()),
                    ("cput", Seconds(usage.cput_seconds()).to_string()),
                    ("mem", Size::in_kb(usage.mem_bytes).to_string()),
                    ("ncpus", job.class.demand.total.ncpus().to_string()),
                    ("vmem", Size::in_kb(usage.vmem_bytes).to_string()),
                    ("walltime", Seconds(usage.walltime_millis / 1000).to_string()),
                ] {
                    writeln!(text, "resources_used.{name}={value}").expect("a String has room");
                }
            }
            text.extend((!ending.note.is_empty()).then(|| line(&format!("Note: {}", ending.note))));
            text
        });
    }

    fn post(&mut self, job: &Job, may_gather: bool, text: impl FnOnce() -> String) {
        let owner =
            || format!("{}@{}", job.class.user, job.attributes.text(job::SUBMIT_HOST).unwrap_or_default());
        let to = job.attributes.text(job::MAIL_USERS).map_or_else(owner, str::to_owned);
        let id = job.id.text(job.array.is_some(), &self.cluster.name);
        let letter = |to, id: String| {
            let name = job.attributes.text(job::NAME).unwrap_or("STDIN");
            Letter {
                to,
                body: format!("PBS Job Id: {id}\nJob Name:   {name}\n{}", text()),
                job: id,
                ..Letter::default()
            }
        };
        self.send(to, id, may_gather, letter);
    }

    pub(crate) fn mail_reservation(&mut self, of: &Reservation, point: u8, text: &str) {
        let attribute = |key| of.attributes.text(key);
        if attribute(reservation::MAIL_POINTS).unwrap_or("ac").as_bytes().contains(&point) {
            let to = attribute(reservation::MAIL_USERS).or(attribute(reservation::OWNER)).unwrap_or_default();
            let name = attribute(reservation::NAME).unwrap_or("NULL");
            self.send(to.into(), of.id(self), false, |to, id| {
                let body = format!("PBS Reservation Id: {id}\nReservation Name:   {name}\n{}", line(text));
                Letter { to, job: id, body, ..Letter::default() }
            });
        }
    }

    fn send(
        &mut self,
        to: String,
        id: String,
        may_gather: bool,
        letter: impl FnOnce(String, String) -> Letter,
    ) {
        let outbox = &mut self.outbox;
        if !may_gather && outbox.letters.len() < MOST_LETTERS {
            return outbox.letters.push_back(letter(to, id));
        }
        outbox.gathering = (if outbox.digests.is_empty() { self.now } else { outbox.gathering.0 }, self.now);
        if let Some(digest) = outbox.digests.get_mut(&to) {
            (digest.more, digest.last_job) = (digest.more + 1, id);
        } else if outbox.digests.len() < MOST_DIGESTS {
            outbox.digests.insert(to.clone(), letter(to, id));
        }
    }
}

fn aborted(why: &str) -> String {
    format!("Aborted by PBS Server\n{}", line(why))
}

/// A note may repeat a user's path, which must neither end the message nor overrun a line of mail.
fn line(text: &str) -> String {
    text.chars()
        .map(|it| if it.is_control() { ' ' } else { it })
        .take(NOTE_CHARACTERS)
        .chain(['\n'])
        .collect()
}
