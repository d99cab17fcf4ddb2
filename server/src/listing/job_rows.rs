//! Writes the row of one job for one caller, if it passes the filters.

use std::collections::HashMap;

use anyhow::Result;
use qorum_common::{
    attribute::{Attribute, Object, Privilege, entries, job},
    clock,
};
use qorum_proto::Query;
use qorum_scheduler::{Explainer, Forecast, Scene};
use qorum_state::{Actor, Digest, JobState, Shelf};

use super::{
    Stop,
    describe::{Live, describe, is_waiting},
    filter::Filters,
    pages::Pages,
    row::Row,
};
use crate::{
    disk::{Found, Store},
    head::View,
    orders::origin_variables,
};

const CACHED_ENVIRONMENT_BYTES: usize = 4 << 20;

pub struct JobRows<'a> {
    pub filters: Filters<'a>,
    actor: Actor<'a>,
    /// For jobs of others, and for those whose private attributes the caller may read.
    shown: [Row; 2],
    tested: [Row; 2],
    sources: Sources<'a>,
}

struct Sources<'a> {
    view: &'a View,
    store: &'a Store,
    scene: Scene<'a>,
    explainer: Explainer<'a>,
    /// Only for a query that names the estimate, and then only once it is needed.
    forecast: Option<Option<Forecast>>,
    environments: HashMap<Digest, bytes::Bytes>,
    environment_bytes: usize,
    variables: Vec<u8>,
}

impl<'a> JobRows<'a> {
    pub fn new(view: &'a View, store: &'a Store, actor: Actor<'a>, query: &'a Query) -> Result<Self, Stop> {
        let filters = Filters::new(Object::Job, query, &view.state.catalogue)?;
        let rows = |wanted: &dyn Fn(&Attribute) -> bool| {
            let readers = [Privilege::Anyone, Privilege::Owner];
            readers.map(|reader| {
                Row::new(Object::Job, |attribute| attribute.reader <= reader && wanted(attribute))
            })
        };
        let scene = view.scene(clock::now());
        Ok(Self {
            shown: rows(&|attribute| {
                (query.all_fields && attribute.key != job::STORY)
                    || query.fields.contains(&attribute.key.0.into())
            }),
            tested: rows(&|attribute| filters.read(attribute.key)),
            filters,
            actor,
            sources: Sources {
                view,
                store,
                scene,
                explainer: Explainer::new(scene),
                forecast: query.fields.contains(&job::ESTIMATED_START.0.into()).then_some(None),
                environments: HashMap::new(),
                environment_bytes: 0,
                variables: Vec::new(),
            },
        })
    }

    pub fn is_privileged(&self, found: &Found) -> bool {
        self.actor.privilege_over(found.user()) >= Privilege::Owner
    }

    pub fn write(&mut self, found: &Found, pages: &mut Pages) -> Result<(), Stop> {
        let privileged = usize::from(self.is_privileged(found));
        if !self.filters.is_empty() {
            self.sources.fill(found, &mut self.tested[privileged])?;
            if !self.filters.pass(self.tested[privileged].packed()) {
                return pages.skip();
            }
        }
        self.sources.fill(found, &mut self.shown[privileged])?;
        let name = found.id().text(found.is_array(), self.sources.view.state.name());
        pages.row(&name, self.shown[privileged].packed())
    }
}

impl Sources<'_> {
    fn fill(&mut self, found: &Found, row: &mut Row) -> Result<()> {
        row.clear();
        if row.wants_nothing() {
            return Ok(());
        }
        let state = &self.view.state;
        let (job_state, environment) = match found {
            Found::Record(job) => {
                let sample = job.ending.is_none().then(|| self.view.samples.of(job)).flatten();
                if row.wants(job::ESTIMATED_START) && job.waiting_count() > 0 && job.ending.is_none() {
                    let start = match &mut self.forecast {
                        Some(forecast) => {
                            forecast.get_or_insert_with(|| Forecast::new(self.scene)).estimate(job).start
                        }
                        None => self.explainer.planned_start(job),
                    };
                    row.integer(job::ESTIMATED_START, start);
                }
                let cause = (row.wants(job::COMMENT) && is_waiting(job)).then(|| self.explainer.comment(job));
                let live =
                    Live { sample: sample.as_ref(), state: job.ending.is_none().then_some(state), cause };
                describe(state.name(), job, live, row);
                (live.state(job), job.environment)
            }
            Found::Archived(_, job) => {
                entries(&job.attributes).for_each(|entry| row.entry(entry));
                (JobState::Finished, Digest::from_bytes(&job.environment))
            }
        };
        let id = found.id();
        let letter = match job_state {
            JobState::Queued => "Q",
            JobState::Held => "H",
            JobState::Waiting => "W",
            JobState::Running => "R",
            JobState::Suspended => "S",
            JobState::Exiting => "E",
            JobState::Begun => "B",
            JobState::Transit => "T",
            JobState::Finished if id.index.is_some() && state.jobs.get(id.array()).is_some() => "X",
            JobState::Finished if entries(found.attributes()).any(|entry| entry.key == job::MOVED_TO) => "M",
            JobState::Finished => "F",
        };
        row.text(job::STATE, letter);
        if row.wants(job::VARIABLES) {
            let origin = origin_variables(found.attributes(), found.queue());
            self.load_environment(environment)?;
            self.variables.clear();
            self.variables.extend_from_slice(&self.environments[&environment]);
            self.variables.extend_from_slice(&origin);
            row.text(job::VARIABLES, &self.variables);
        }
        Ok(())
    }

    fn load_environment(&mut self, digest: Digest) -> Result<()> {
        if !self.environments.contains_key(&digest) {
            if self.environment_bytes > CACHED_ENVIRONMENT_BYTES {
                (self.environments, self.environment_bytes) = (HashMap::new(), 0);
            }
            // It is missing only if the job expired while this listing was under way.
            let content = self.store.blob(Shelf::Environments, digest)?.unwrap_or_default();
            self.environment_bytes += content.len() + size_of::<Digest>();
            self.environments.insert(digest, content);
        }
        Ok(())
    }
}
