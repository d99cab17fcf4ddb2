//! The latest that each node has said of each run. None of it is logged.

use std::sync::Arc;

use imbl::OrdMap;
use qorum_common::job_id::JobId;
use qorum_proto::Sample;
use qorum_state::{Job, Name};

#[derive(Clone, Debug, Default)]
pub struct Samples(OrdMap<JobId, OrdMap<Name, Arc<Sample>>>);

impl Samples {
    pub fn insert(&mut self, job: JobId, node: &Name, sample: Sample) {
        self.0.entry(job).or_default().insert(node.clone(), Arc::new(sample));
    }

    pub fn remove(&mut self, job: JobId) {
        self.0.remove(&job);
    }

    pub fn has(&self, job: &Job, node: &str) -> bool {
        self.0.get(&job.id).is_some_and(|nodes| nodes.contains_key(node))
    }

    /// For the whole of a job's current run, with what its nodes that are done have used.
    pub fn of(&self, job: &Job) -> Option<Sample> {
        let (execution, first) = (job.execution.as_ref()?, job.first_node()?);
        let mut whole = Sample { usage: execution.used.clone(), ..Sample::default() };
        for (node, sample) in self.0.get(&job.id).into_iter().flatten() {
            if let Some(usage) = sample.usage.as_ref().filter(|_| job.is_held_by(node)) {
                whole.usage.get_or_insert_default().add(usage, node == first);
            }
            whole.exit_status = whole.exit_status.or(sample.exit_status.filter(|_| node == first));
        }
        Some(whole)
    }
}
