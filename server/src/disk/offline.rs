//! What is done to a data folder while no server runs on it: restoring a backup, and recovering.

use std::{collections::HashSet, fs::File, path::Path, sync::Arc, thread};

use anyhow::{Context, Result, bail, ensure};
use qorum_proto::Member;
use qorum_state::{Digest, Event, Shelf, State};

use super::{
    Disk, Folder, Opened, database,
    snapshot::{self, Item, Loaded},
    tables::{self, Tables},
};
use crate::accounting::Incoming;
use crate::head::{self, log::Position};

/// How a cluster starts again from a state that may have missed changes.
pub struct NewStart {
    pub member: Member,
    pub time: i64,
    pub skipped_ids: u64,
}

/// A backup that has been read through and found whole.
pub struct Backup {
    pub state: State,
    /// The CA's certificate and key, unless the witness answered.
    pub authority: Option<String>,
}

pub fn inspect_backup(path: &Path) -> Result<Backup> {
    let (mut authority, mut blobs) = (None, HashSet::new());
    let Loaded { state, .. } = snapshot::read(&File::open(path)?, |item| {
        match item {
            Item::Authority(pem) => authority = Some(pem),
            Item::Program(blob) | Item::Environment(blob) => {
                _ = blobs.insert(Digest::from_bytes(&blob.digest))
            }
            _ => {}
        }
        Ok(())
    })?;
    ensure!(state.cluster.version <= qorum_state::VERSION, "it needs a later release of Qorum");
    let is_whole = |shelf| state.jobs.blobs(shelf).keys().all(|digest| blobs.contains(digest));
    ensure!(is_whole(Shelf::Programs) && is_whole(Shelf::Environments), "it lacks the scripts of its jobs");
    Ok(Backup { state, authority })
}

pub fn restore(backup: &Path, folder: &Folder, start: NewStart) -> Result<()> {
    folder.create_with(|fresh| {
        let tables = Tables::new(database::open(&fresh.store(), tables::CACHE_BYTES, true)?)?;
        let accounting = Incoming::at(fresh.accounting())?;
        let Loaded { mut state, position, .. } = tables.import(File::open(backup)?, &accounting)?;
        accounting.finish(Some(position.index))?;
        let member = state.break_with_the_past(start.member, start.time, start.skipped_ids);
        tables.sync_through(position.index)?;
        snapshot::save(&fresh.snapshot(), position, &state).map(|_| member)
    })
}

/// A member's state with its whole log applied, committed or not: any of it may have been acknowledged.
pub struct Survivor {
    pub state: State,
    pub position: Position,
    disk: Disk,
    opened: Opened,
    events: Vec<(u64, Vec<Event>)>,
}

impl Survivor {
    /// Changes nothing.
    pub fn replay(folder: &Folder, skipped_entries: &[u64]) -> Result<Self> {
        let (disk, opened) = Disk::open(folder)?;
        let (mut state, mut position) = (opened.recovered.state.clone(), opened.recovered.snapshot);
        ensure!(position.index > 0, "this server never received the cluster's state");
        ensure!(!disk.is_store_damaged(), "its history or scripts are damaged");
        let (first, last) = (position.index + 1, opened.recovered.terms.last_index());
        if let Some(index) = skipped_entries.iter().find(|index| !(first..=last).contains(index)) {
            bail!("there is no entry {index} to skip: the log holds {first} to {last}");
        }
        let mut events = Vec::new();
        for entry in disk.log.from(first) {
            let entry = entry?;
            position = Position { index: entry.index, term: entry.term };
            if !skipped_entries.contains(&entry.index) {
                let mut applied = head::apply(&mut state, &entry);
                applied.retain(Event::changes_store);
                events.push((entry.index, applied));
            }
        }
        Ok(Self { state, position, disk, opened, events })
    }

    /// Makes this member the whole cluster.
    pub fn take_over(self, start: NewStart) -> Result<()> {
        let Self { mut state, position, disk, opened, events } = self;
        let member = state.break_with_the_past(start.member, start.time, start.skipped_ids);
        let position = Position { index: position.index + 1, ..position };
        let disk = Arc::new(disk);
        let (writer, name) = (Arc::clone(&disk), state.name().to_owned());
        thread::spawn(move || writer.store.write(opened.store_queue, &name, &writer.space));
        ensure!(
            disk.space.has_room_to_spare(2 * state.saved_bytes()),
            "the disk is too full: make room first"
        );
        events.into_iter().for_each(|(index, events)| disk.store.add(index, events));
        disk.save_snapshot(position, &state).context("cannot save the recovered state")?;
        disk.folder.set_member(member)?;
        disk.folder.reinstate();
        Ok(())
    }
}
