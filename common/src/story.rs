//! What has happened to a job, for `tracejob` and the viewer.

use bstr::ByteSlice;

use crate::attribute::{Attributes, Key, job};

/// The attributes that it is told from.
pub const FIELDS: [Key; 15] = [
    job::NAME,
    job::OWNER,
    job::RESOURCES_USED,
    job::STATE,
    job::QUEUE,
    job::CTIME,
    job::DEPEND,
    job::EXEC_VNODE,
    job::QTIME,
    job::STIME,
    job::COMMENT,
    job::EXIT_STATUS,
    job::HISTORY_TIMESTAMP,
    job::FIRST_QUEUE,
    job::STORY,
];

/// Each line with its time, the earliest first. With `now`, a live job's ends with its present state.
pub fn of(job: &Attributes, now: Option<i64>) -> Vec<(i64, String)> {
    let text = |key| job.get(key).unwrap_or_default().as_bstr();
    let queue = job.get(job::FIRST_QUEUE).map_or(text(job::QUEUE), |first| first.as_bstr());
    let owner = text(job::OWNER);
    let queued = format!(
        "Job Queued at request of {owner}, owner = {owner}, job name = {}, queue = {queue}",
        text(job::NAME)
    );
    let mut lines = vec![(job.integer(job::CTIME), queued)];
    lines.extend(
        job.get(job::DEPEND)
            .map(|jobs| (job.integer(job::CTIME), format!("Job depends: {}", jobs.as_bstr()))),
    );
    if job.get(job::FIRST_QUEUE).is_some() && job.get(job::QTIME) == job.get(job::CTIME) {
        lines.push((job.integer(job::QTIME), format!("enqueuing into {}", text(job::QUEUE))));
    }
    let story = job.text(job::STORY).unwrap_or_default().lines().filter_map(|line| line.split_once(' '));
    // Within a second, lines keep this order.
    let (of_a_run, others): (Vec<_>, Vec<_>) = story
        .map(|(time, what)| (time.parse().ok(), what.to_owned()))
        .partition(|(_, what)| what.starts_with("Job extended"));
    lines.extend(others);
    let start = job
        .get(job::EXEC_VNODE)
        .map_or("Job Array Began".into(), |nodes| format!("Job Run on exec_vnode {}", nodes.as_bstr()));
    lines.push((job.integer(job::STIME), start));
    lines.extend(of_a_run);
    let ended = job.integer(job::HISTORY_TIMESTAMP);
    if let Some(status) = job.integer(job::EXIT_STATUS) {
        let used = job.iter().filter(|entry| entry.key == job::RESOURCES_USED);
        let used: String = used
            .map(|entry| format!(" resources_used.{}={}", entry.resource, entry.value.as_bstr()))
            .collect();
        lines.push((ended, format!("Exit_status={status}{used}")));
    }
    lines.push((ended.or(now), format!("State {}: {}", text(job::STATE), text(job::COMMENT))));
    lines.sort_by_key(|(time, _)| *time);
    lines.into_iter().filter_map(|(time, what)| Some((time?, what))).collect()
}
