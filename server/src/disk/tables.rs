//! History, scripts and environments in sled. Every write is idempotent, so replaying the log over
//! tables that are ahead of it ends in the same tables.

use std::path::Path;

use anyhow::Result;
use bytes::Bytes;
use imbl::OrdMap;
use prost::Message;
use qorum_common::job_id::JobId;
use qorum_proto::{Expiring, FinishedJob};
use qorum_state::{Digest, Job, Shelf};

use super::database::{self, Table};

const CACHE_BYTES: u64 = 4 << 20;
const WRITTEN_KEY: &str = "written";

pub type Rows = Box<dyn Iterator<Item = Result<(JobId, FinishedJob)>> + Send>;

pub struct Tables {
    database: sled::Db,
    /// By sequence number.
    jobs: Table,
    /// By sequence number and index. They expire with their array.
    subjobs: Table,
    /// Keys alone: user, a zero byte, sequence number.
    by_user: Table,
    /// An `Expiring` by end time and sequence number.
    by_end: Table,
    programs: Table,
    environments: Table,
    /// By digest, when the last job with that environment finished.
    environment_ends: Table,
}

impl Tables {
    pub fn open(path: &Path) -> Result<Self> {
        let database = database::open(path, CACHE_BYTES)?;
        let table = |name| Table::open(&database, name);
        Ok(Self {
            jobs: table("jobs")?,
            subjobs: table("subjobs")?,
            by_user: table("by_user")?,
            by_end: table("by_end")?,
            programs: table("programs")?,
            environments: table("environments")?,
            environment_ends: table("environment_ends")?,
            database,
        })
    }

    /// The log index up to which everything is here.
    pub fn written(&self) -> Result<u64> {
        Ok(self.database.get(WRITTEN_KEY)?.map_or(0, |index| number(&index)))
    }

    pub fn set_written(&self, index: u64) -> Result<()> {
        Ok(self.database.insert(WRITTEN_KEY, &index.to_be_bytes()).map(drop)?)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.database.flush().map(drop)?)
    }

    fn shelf(&self, shelf: Shelf) -> &Table {
        match shelf {
            Shelf::Programs => &self.programs,
            Shelf::Environments => &self.environments,
        }
    }

    pub fn blob(&self, shelf: Shelf, digest: Digest) -> Result<Option<Bytes>> {
        Ok(self.shelf(shelf).get(&digest.to_bytes())?)
    }

    pub fn add_blob(&self, shelf: Shelf, digest: Digest, content: &[u8]) -> Result<()> {
        if self.blob(shelf, digest)?.is_none() {
            self.shelf(shelf).put(&digest.to_bytes(), content)?;
        }
        Ok(())
    }

    pub fn drop_program(&self, digest: Digest) -> Result<()> {
        Ok(self.programs.remove(&digest.to_bytes())?)
    }

    pub fn archive(&self, job: &Job, record: FinishedJob) -> Result<()> {
        let sequence = job.id.sequence.to_be_bytes();
        if let Some(index) = job.id.index {
            return Ok(self
                .subjobs
                .put(&[&sequence[..], &index.to_be_bytes()].concat(), &record.encode_to_vec())?);
        }
        let ended = time_key(job.ending.as_ref().map_or(0, |ending| ending.at));
        self.jobs.put(&sequence, &record.encode_to_vec())?;
        self.by_user.put(&user_key(&record.user, &sequence), &[])?;
        if self.environment_ends.get(&record.environment)?.is_none_or(|last| *last < ended[..]) {
            self.environment_ends.put(&record.environment, &ended)?;
        }
        let expiring =
            Expiring { user: record.user, environment: record.environment, is_array: record.is_array };
        Ok(self.by_end.put(&[ended, sequence].concat(), &expiring.encode_to_vec())?)
    }

    pub fn expire(&self, before: i64, live_environments: &OrdMap<Digest, u32>) -> Result<()> {
        let before = time_key(before);
        for item in self.by_end.range(..before.to_vec()) {
            let (key, expiring) = item?;
            let (sequence, Expiring { user, environment, is_array }) =
                (&key[before.len()..], Expiring::decode(expiring)?);
            self.jobs.remove(sequence)?;
            self.by_user.remove(&user_key(&user, sequence))?;
            if is_array {
                self.subjobs.remove(sequence)?;
            }
            if !live_environments.contains_key(&Digest::from_bytes(&environment))
                && self.environment_ends.get(&environment)?.is_some_and(|last| *last < before[..])
            {
                self.environments.remove(&environment)?;
                self.environment_ends.remove(&environment)?;
            }
            self.by_end.remove(&key)?;
        }
        Ok(())
    }

    pub fn job(&self, id: JobId) -> Result<Option<FinishedJob>> {
        let sequence = id.sequence.to_be_bytes();
        let record = match id.index {
            Some(index) => self.subjobs.get(&[&sequence[..], &index.to_be_bytes()].concat())?,
            None => self.jobs.get(&sequence)?,
        };
        Ok(record.map(FinishedJob::decode).transpose()?)
    }

    /// Jobs and arrays, in order of submission.
    pub fn jobs(&self) -> Rows {
        Box::new(self.jobs.range(..).map(|item| {
            let (key, record) = item?;
            Ok((JobId::whole(number(&key)), FinishedJob::decode(record)?))
        }))
    }

    pub fn jobs_of(&self, user: &str) -> Rows {
        let (first, jobs) = (user_key(user, &[]), self.jobs.clone());
        let start = first.len();
        let rows = self.by_user.range(first..user_key(user, &[u8::MAX])).map(move |item| {
            let sequence = item?.0.slice(start..);
            let record = jobs.get(&sequence)?.map(FinishedJob::decode).transpose()?;
            Ok(record.map(|record| (JobId::whole(number(&sequence)), record)))
        });
        Box::new(rows.filter_map(Result::transpose))
    }

    pub fn subjobs(&self, sequence: u64) -> Rows {
        let bounds = sequence.to_be_bytes().to_vec()..(sequence + 1).to_be_bytes().to_vec();
        Box::new(self.subjobs.range(bounds).map(move |item| {
            let (key, record) = item?;
            Ok((
                JobId::subjob(sequence, number(&key[size_of::<u64>()..]) as u32),
                FinishedJob::decode(record)?,
            ))
        }))
    }
}

fn user_key(user: &str, sequence: &[u8]) -> Vec<u8> {
    [user.as_bytes(), &[0], sequence].concat()
}

fn time_key(time: i64) -> [u8; 8] {
    time.max(0).to_be_bytes()
}

fn number(big_endian: &[u8]) -> u64 {
    big_endian.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
