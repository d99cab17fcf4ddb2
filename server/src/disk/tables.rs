//! History, scripts and environments in sled. Every write is idempotent, so replaying the log over
//! tables that are ahead of it ends in the same tables.

use std::{collections::HashSet, fs::File, ops::Range};

use anyhow::{Result, ensure};
use bytes::Bytes;
use imbl::OrdMap;
use prost::Message;
use qorum_common::job_id::JobId;
use qorum_proto::{Blob, Expiring, FinishedJob};
use qorum_state::{Digest, Shelf};

use super::{
    blobs::Blobs,
    database::Table,
    snapshot::{self, Item, Loaded},
};
use crate::accounting::Incoming;

pub const CACHE_BYTES: u64 = 2 << 20;
const WRITTEN_KEY: &str = "written";
const SYNCED_KEY: &str = "synced";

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
    programs: Blobs,
    environments: Blobs,
    /// By digest, when the last job with that environment finished.
    environment_ends: Table,
}

impl Tables {
    pub fn new(database: sled::Db) -> Result<Self> {
        let table = |name| Table::open(&database, name);
        Ok(Self {
            jobs: table("jobs")?,
            subjobs: table("subjobs")?,
            by_user: table("by_user")?,
            by_end: table("by_end")?,
            programs: Blobs::open(&database, "programs")?,
            environments: Blobs::open(&database, "environments")?,
            environment_ends: table("environment_ends")?,
            database,
        })
    }

    /// The last entry of this member's own log whose effects are here.
    pub fn written(&self) -> Result<u64> {
        Ok(self.database.get(WRITTEN_KEY)?.map_or(0, |index| number(&index)))
    }

    pub fn set_written(&self, index: u64) -> Result<()> {
        Ok(self.database.insert(WRITTEN_KEY, &index.to_be_bytes()).map(drop)?)
    }

    /// Notes that the tables are complete for a snapshot at this index.
    pub fn sync_through(&self, index: u64) -> Result<()> {
        self.database.insert(SYNCED_KEY, &index.max(self.synced()?).to_be_bytes())?;
        Ok(self.database.flush().map(drop)?)
    }

    fn synced(&self) -> Result<u64> {
        Ok(self.database.get(SYNCED_KEY)?.map_or(0, |index| number(&index)))
    }

    pub fn check_covers(&self, snapshot: u64) -> Result<()> {
        ensure!(self.synced()? >= snapshot, "its history and scripts are older than its snapshot");
        Ok(())
    }

    /// Adds what a snapshot holds, and drops the history that it lacks and the blobs that nothing needs after it.
    pub fn import(&self, snapshot: File, accounting: &Incoming) -> Result<Loaded> {
        let (mut finished, mut arrivals) = (HashSet::new(), 0);
        let mut add = |shelf, blob: Blob| {
            arrivals += 1;
            self.add_blob(shelf, Digest::from_bytes(&blob.digest), &blob.content, arrivals)
        };
        let loaded = snapshot::read(&snapshot, |item| match item {
            Item::Program(blob) => add(Shelf::Programs, blob),
            Item::Environment(blob) => add(Shelf::Environments, blob),
            Item::Finished(job) => {
                finished.insert(job.sequence);
                self.archive(JobId { sequence: job.sequence, index: job.index }, job.job.unwrap_or_default())
            }
            Item::Accounting(piece) => accounting.add(piece),
            _ => Ok(()),
        })?;
        for job in self.jobs.range(..loaded.state.next_sequence.to_be_bytes().to_vec()) {
            let sequence = number(&job?.0);
            if !finished.contains(&sequence) && !loaded.state.is_live(JobId::whole(sequence)) {
                self.forget(sequence)?;
            }
        }
        for shelf in [Shelf::Programs, Shelf::Environments] {
            for digest in self.shelf(shelf).digests() {
                let digest = digest?;
                let in_history =
                    shelf == Shelf::Environments && self.environment_ends.get(&digest)?.is_some();
                if !in_history && !loaded.state.jobs.blobs(shelf).contains_key(&Digest::from_bytes(&digest)) {
                    self.shelf(shelf).remove(&digest)?;
                }
            }
        }
        Ok(loaded)
    }

    pub fn environments(&self) -> impl Iterator<Item = Result<(Digest, Bytes)>> {
        self.environments
            .all()
            .map(|blob| blob.map(|(digest, content)| (Digest::from_bytes(&digest), content)))
    }

    fn shelf(&self, shelf: Shelf) -> &Blobs {
        match shelf {
            Shelf::Programs => &self.programs,
            Shelf::Environments => &self.environments,
        }
    }

    pub fn blob(&self, shelf: Shelf, digest: Digest) -> Result<Option<Bytes>> {
        self.shelf(shelf).get(&digest.to_bytes())
    }

    pub fn add_blob(&self, shelf: Shelf, digest: Digest, content: &[u8], arrival: u64) -> Result<()> {
        self.shelf(shelf).add(&digest.to_bytes(), content, arrival)
    }

    pub fn drop_program(&self, digest: Digest) -> Result<()> {
        self.programs.remove(&digest.to_bytes())
    }

    pub fn archive(&self, id: JobId, record: FinishedJob) -> Result<()> {
        let sequence = id.sequence.to_be_bytes();
        if let Some(index) = id.index {
            return Ok(self
                .subjobs
                .put(&[&sequence[..], &index.to_be_bytes()].concat(), &record.encode_to_vec())?);
        }
        let ended = time_key(record.ended);
        self.jobs.put(&sequence, &record.encode_to_vec())?;
        self.by_user.put(&user_key(&record.user, &sequence), &[])?;
        if self.environment_ends.get(&record.environment)?.is_none_or(|last| *last < ended[..]) {
            self.environment_ends.put(&record.environment, &ended)?;
        }
        let expiring =
            Expiring { user: record.user, environment: record.environment, is_array: record.is_array };
        Ok(self.by_end.put(&[ended, sequence].concat(), &expiring.encode_to_vec())?)
    }

    /// Its environment goes when the job would have expired.
    pub fn forget(&self, sequence: u64) -> Result<()> {
        let Some(job) = self.job(JobId::whole(sequence))? else { return Ok(()) };
        self.remove(&sequence.to_be_bytes(), &job.user, job.is_array)
    }

    fn remove(&self, sequence: &[u8], user: &str, is_array: bool) -> Result<()> {
        if is_array {
            self.subjobs.remove(sequence)?;
        }
        self.by_user.remove(&user_key(user, sequence))?;
        Ok(self.jobs.remove(sequence)?)
    }

    pub fn expire(&self, before: i64, live_environments: &OrdMap<Digest, u32>) -> Result<()> {
        let before = time_key(before);
        for item in self.by_end.range(..before.to_vec()) {
            let (key, expiring) = item?;
            let (sequence, Expiring { user, environment, is_array }) =
                (&key[before.len()..], Expiring::decode(expiring)?);
            self.remove(sequence, &user, is_array)?;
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
    pub fn jobs(&self, first: u64) -> Rows {
        Box::new(self.jobs.range(first.to_be_bytes().to_vec()..).map(|item| {
            let (key, record) = item?;
            Ok((JobId::whole(number(&key)), FinishedJob::decode(record)?))
        }))
    }

    pub fn last_job_below(&self, end: u64) -> Result<Option<u64>> {
        Ok(self
            .jobs
            .range(..end.to_be_bytes().to_vec())
            .next_back()
            .transpose()?
            .map(|(key, _)| number(&key)))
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

    /// Of the arrays with these sequence numbers.
    pub fn subjobs(
        &self,
        arrays: Range<u64>,
    ) -> Box<dyn DoubleEndedIterator<Item = Result<(JobId, FinishedJob)>> + Send> {
        Box::new(
            self.subjobs.range(arrays.start.to_be_bytes().to_vec()..arrays.end.to_be_bytes().to_vec()).map(
                |item| {
                    let (key, record) = item?;
                    let (sequence, index) = key.split_at(size_of::<u64>());
                    Ok((JobId::subjob(number(sequence), number(index) as u32), FinishedJob::decode(record)?))
                },
            ),
        )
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
