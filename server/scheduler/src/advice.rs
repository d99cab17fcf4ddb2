//! Changes that would start a job sooner. Each is made with `qalter` on a copy of the cluster, and scheduled there.

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Kind, job},
    resource::{self, Resource, Role},
    select::Select,
};
use qorum_proto::{Advice, Caller, ChangeJobs, JobAction, Setting, ask, job_action};
use qorum_state::{Answer, Job, State};

use crate::{
    Forecast, Scene,
    forecast::{ByWalltimes, by_walltimes},
    plan::greatest,
};

/// A job's owner needs time to act on a walltime that fits a shrinking gap.
const MARGIN_SECONDS: u64 = 60;

/// Something that a job could ask for less of.
struct Knob<'a> {
    asked: u64,
    is_time: bool,
    /// A resource and its value.
    setting: Box<dyn Fn(u64) -> (String, String) + 'a>,
}

/// Those that start it now, each with as much left as can be; or else those that start it before `estimate`.
pub fn advice(scene: Scene, job: &Job, estimate: Option<i64>) -> Vec<Advice> {
    if job.id.index.is_some() {
        return Vec::new();
    }
    let knobs = knobs(scene.state, job);
    let advice = |knob: &Knob, amount, start| {
        let (resource, value) = (knob.setting)(amount);
        Advice { change: format!("{resource}={value}"), start }
    };
    let at_once = |knob: &Knob| {
        let starts = |amount| {
            altered(scene, job, knob, amount).is_some_and(|mut rehearsal| {
                rehearsal.settle();
                rehearsal.starts.iter().any(|(id, _)| id.sequence == job.id.sequence)
            })
        };
        let most = most_that(starts, knob.asked)?;
        let spared = most - MARGIN_SECONDS.min(most / 5);
        let rounded = if !knob.is_time {
            most
        } else if spared > 300 {
            spared / 60 * 60
        } else {
            spared
        };
        [rounded, most]
            .into_iter()
            .find(|amount| starts(*amount))
            .map(|amount| advice(knob, amount, scene.now))
    };
    let sooner = |knob: &Knob| {
        let half = Some(knob.asked / 2).filter(|half| *half > 0)?;
        let tried = Forecast::from(altered(scene, job, knob, half)?).estimate(job);
        let start =
            tried.start.filter(|start| !tried.is_rough && estimate.is_none_or(|before| *start < before))?;
        Some(advice(knob, half, start))
    };
    let found: Vec<_> = knobs.iter().filter_map(at_once).collect();
    if found.is_empty() { knobs.iter().take(3).filter_map(sooner).collect() } else { found }
}

/// The greatest amount below `asked` of which something holds, if it holds of all less that a queue allows.
fn most_that(holds: impl Fn(u64) -> bool, asked: u64) -> Option<u64> {
    let smaller = std::iter::successors(Some(asked / 2), |amount| Some(amount / 4));
    smaller.take_while(|amount| *amount > 1).chain([1]).find_map(|amount| greatest(amount, asked, &holds))
}

fn knobs<'a>(state: &State, job: &'a Job) -> Vec<Knob<'a>> {
    const A_YEAR: u64 = 365 * 86_400;
    let unit = |resource: &Resource| if resource.kind == Kind::Size { 1 << 20 } else { 1 };
    let whole = |resource: &'a Resource, amount: u64| Knob {
        asked: amount / unit(resource),
        is_time: resource.kind == Kind::Duration,
        setting: Box::new(move |amount| {
            (resource.name.to_string(), resource.show_amount(amount * unit(resource)))
        }),
    };
    let mut knobs = vec![whole(resource::built_in(resource::WALLTIME), job.class.walltime.unwrap_or(A_YEAR))];
    let text = job.attributes.resource(job::RESOURCES, resource::SELECT).unwrap_or_default().to_str_lossy();
    if let Ok(Select(chunks)) = Select::parse(&text, &state.catalogue)
        && let [chunk] = &chunks[..]
    {
        // With no position, the number of chunks.
        let mut in_chunk = |asked: u64, position: Option<usize>| {
            let chunk = chunk.clone();
            let setting = move |amount: u64| {
                let mut chunk = chunk.clone();
                match position.map(|at| &mut chunk.resources[at]) {
                    Some((resource, value)) => *value = resource.show_amount(amount * unit(resource)),
                    None => chunk.count = amount as u32,
                }
                (resource::SELECT.into(), Select(vec![chunk]).to_string())
            };
            knobs.push(Knob { asked, is_time: false, setting: Box::new(setting) });
        };
        in_chunk(chunk.count.into(), None);
        for (at, (resource, value)) in
            chunk.resources.iter().enumerate().filter(|(_, (it, _))| it.role == Role::Consumed)
        {
            in_chunk(resource.amount(value).unwrap_or(0) / unit(resource), Some(at));
        }
    }
    knobs.extend(job.class.demand.pooled.iter().map(|(resource, amount)| whole(resource, amount)));
    knobs.retain(|knob| knob.asked > 1);
    knobs
}

/// None if the server would refuse the change.
fn altered(scene: Scene, job: &Job, knob: &Knob, amount: u64) -> Option<ByWalltimes> {
    let (resource, value) = (knob.setting)(amount);
    let settings = vec![Setting {
        attribute: "Resource_List".into(),
        resource,
        value: value.into(),
        ..Setting::default()
    }];
    let change = ChangeJobs {
        jobs: vec![job.id.sequence.to_string()],
        action: Some(JobAction { kind: Some(job_action::Kind::Alter(job_action::Alter { settings })) }),
        ..ChangeJobs::default()
    };
    let host = job.attributes.text(job::SUBMIT_HOST).unwrap_or_default().into();
    let mut rehearsal = by_walltimes(scene);
    let answer = rehearsal.ask(
        Caller { user: job.class.user.to_string(), host, ..Caller::default() },
        ask::Kind::ChangeJobs(change),
    );
    (answer == Answer::from(Ok(()))).then_some(rehearsal)
}
