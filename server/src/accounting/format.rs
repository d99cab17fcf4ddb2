//! A line of accounting: `MM/DD/YYYY HH:MM:SS;LETTER;ID;key=value key=value`.

use std::io::Write;

use jiff::{Timestamp, tz::TimeZone};
use qorum_common::{
    attribute::{Key, entries, job},
    one_word,
};
use qorum_state::{Job, Record};

use crate::listing::Archivist;

/// In PBS's order, each with the letters of the records that have it.
const FIELDS: [(Key, &str, &str); 19] = [
    (job::USER, "user", "QSER"),
    (job::GROUP, "group", "QSER"),
    (job::ACCOUNT, "account", "QSER"),
    (job::PROJECT, "project", "QSER"),
    (job::NAME, "jobname", "QSER"),
    (job::QUEUE, "queue", "QSER"),
    (job::CTIME, "ctime", "QSER"),
    (job::QTIME, "qtime", "QSER"),
    (job::ETIME, "etime", "QSER"),
    (job::STIME, "start", "SER"),
    (job::INDICES, "array_indices", "QSER"),
    (job::EXEC_HOST, "exec_host", "SER"),
    (job::EXEC_VNODE, "exec_vnode", "SER"),
    (job::RESOURCES, "Resource_List.", "QSER"),
    (job::SESSION_ID, "session", "ER"),
    (job::HISTORY_TIMESTAMP, "end", "ER"),
    (job::EXIT_STATUS, "Exit_status", "ER"),
    (job::RESOURCES_USED, "resources_used.", "ER"),
    (job::RUN_COUNT, "run_count", "ER"),
];

pub struct Scribe {
    server: String,
    archivist: Archivist,
    /// The last time that was asked about, with its day and its stamp.
    clock: (i64, String, String),
}

impl Scribe {
    pub fn new(server: &str) -> Self {
        let archivist =
            Archivist::of_fields(server, |attribute| FIELDS.iter().any(|(key, ..)| *key == attribute.key));
        Self { server: server.into(), archivist, clock: (i64::MIN, String::new(), String::new()) }
    }

    pub fn day(&mut self, time: i64) -> &str {
        if self.clock.0 != time {
            let local = TimeZone::system().to_datetime(Timestamp::from_second(time).unwrap_or_default());
            self.clock =
                (time, local.strftime("%Y%m%d").to_string(), local.strftime("%m/%d/%Y %H:%M:%S").to_string());
        }
        &self.clock.1
    }

    pub fn write(&mut self, time: i64, record: &Record, out: &mut Vec<u8>) {
        self.day(time);
        let written = match record {
            Record::Queued(job) => self.describe('Q', job, out),
            Record::Started(job) => self.describe('S', job, out),
            // It was queued again, and deleted before another run.
            Record::Ended(job) if job.execution.is_none() && job.array.is_none() => Ok(()),
            Record::Ended(job) => self.describe('E', job, out),
            Record::Rerun(job) => self.describe('R', job, out),
            Record::Note { letter, job, is_array, text } => {
                let (id, text) = (
                    job.text(*is_array, &self.server),
                    text.replace(|it: char| it == ';' || it.is_control(), ","),
                );
                writeln!(out, "{};{letter};{id};{text}", self.clock.2)
            }
            Record::Reservation { letter, id, text } => {
                writeln!(out, "{};{letter};{id};{text}", self.clock.2)
            }
            Record::Configured(_) => Ok(()),
        };
        written.expect("a Vec has room");
    }

    fn describe(&mut self, letter: char, job: &Job, out: &mut Vec<u8>) -> std::io::Result<()> {
        write!(out, "{};{letter};{};", self.clock.2, job.id.text(job.array.is_some(), &self.server))?;
        let attributes: Vec<_> = entries(self.archivist.attributes(job)).collect();
        let mut separator = "";
        for (key, name, _) in FIELDS.iter().filter(|(.., letters)| letters.contains(letter)) {
            for entry in attributes.iter().filter(|entry| entry.key == *key) {
                let (before, quote) =
                    (std::mem::replace(&mut separator, " "), if *key == job::ACCOUNT { "\"" } else { "" });
                write!(out, "{before}{name}{}={quote}{}{quote}", entry.resource, one_word(entry.value))?;
            }
        }
        writeln!(out)
    }
}
