//! Looks up the jobs that a change names, since the state that will apply it knows only live ones.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::ByteSlice;
use qorum_common::{
    attribute::{self, Object, entries, job},
    depend,
    job_id::{JobId, JobRef},
};
use qorum_proto::{Precursor, Setting, ask, job_action, precursor::Fate};
use qorum_state::State;

use super::{
    describe::SUBSTATE_FINISHED,
    jobs::{find, indices_of},
};
use crate::disk::{Found, Store};

#[derive(Clone, Default)]
pub struct Named {
    jobs: BTreeSet<JobId>,
    /// Whether it matters if one of them finishes meanwhile.
    includes_live: bool,
}

impl Named {
    /// The jobs that it depends on, or that it takes out of history.
    pub fn by(change: &ask::Kind) -> Option<Self> {
        let named = match change {
            ask::Kind::Submission(job) => Self::depended_on(&job.settings),
            ask::Kind::ChangeJobs(change) => match change.action.as_ref()?.kind.as_ref()? {
                job_action::Kind::Alter(alter) => Self::depended_on(&alter.settings),
                job_action::Kind::Delete(delete) if delete.forget => {
                    let ids = change.jobs.iter().filter_map(|id| JobRef::parse(id).ok());
                    Self { jobs: ids.map(|id| JobId::whole(id.sequence)).collect(), includes_live: false }
                }
                _ => return None,
            },
            _ => return None,
        };
        Some(named).filter(|named| !named.jobs.is_empty())
    }

    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    pub fn depended_on(settings: &[Setting]) -> Self {
        let name = attribute::by_key(Object::Job, job::DEPEND).expect("it is in the table").name;
        let last = settings.iter().rfind(|setting| setting.attribute.eq_ignore_ascii_case(name));
        let parsed =
            last.and_then(|setting| depend::parse(setting.value.to_str().ok()?).ok()).unwrap_or_default();
        Self { jobs: parsed.jobs.iter().map(|dependency| dependency.job).collect(), includes_live: true }
    }

    pub fn look_up(&self, state: &State, store: &Store) -> Result<Vec<Precursor>> {
        let mut precursors = Vec::new();
        for &id in &self.jobs {
            let outcome = match state.is_live(id) {
                true => self.includes_live.then(|| (Fate::Live, String::new())),
                false => outcome(state, store, id)?,
            };
            let JobId { sequence, index } = id;
            precursors.extend(outcome.map(|(fate, user)| Precursor {
                sequence,
                index,
                fate: fate.into(),
                user,
            }));
        }
        Ok(precursors)
    }
}

/// With the job's owner.
fn outcome(state: &State, store: &Store, id: JobId) -> Result<Option<(Fate, String)>> {
    let Some(whole) = find(state, store, id.sequence)? else { return Ok(None) };
    let fate = match id.index {
        None => Some(fate(&whole)),
        Some(index) if indices_of(&whole).is_none_or(|all| all.position(index).is_none()) => None,
        Some(_) => {
            let unstarted = if fate(&whole) == Fate::Moved { Fate::Moved } else { Fate::NeverRan };
            Some(store.job(id)?.as_ref().map_or(unstarted, fate))
        }
    };
    Ok(fate.map(|fate| (fate, whole.user().to_owned())))
}

fn fate(found: &Found) -> Fate {
    let get = |key| entries(found.attributes()).find(|entry| entry.key == key).map(|entry| entry.value);
    match found {
        Found::Record(job) => job.fate(),
        _ if get(job::MOVED_TO).is_some() => Fate::Moved,
        _ if get(job::SUBSTATE) == Some(SUBSTATE_FINISHED.to_string().as_bytes()) => Fate::Succeeded,
        _ if get(job::RUN_COUNT).or(get(job::STIME)).is_some() => Fate::Failed,
        _ => Fate::NeverRan,
    }
}
