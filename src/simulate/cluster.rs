//! Sets up the cluster that a trace is replayed on.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use qorum_common::{
    error,
    priority::{TERMS, Term},
    quoted, resource,
};
use qorum_proto::{Manage, Object, Refusal, Setting, manage::Verb};
use qorum_scheduler::replay::Stage;

use super::{Options, Policy};

/// Where memory is not given, it is no limit.
const AMPLE_BYTES: u64 = 1 << 50;

/// The value of a word that stands alone, as Torque's properties do.
const PROPERTY: &str = "True";

/// A node's name, and its resources and their values.
type Listed = (String, Vec<(String, String)>);

pub fn set_up(options: &Options) -> Result<Stage> {
    let mut stage = Stage::default();
    options.procs.into_iter().for_each(|procs| stage.add_node("pool", procs, AMPLE_BYTES));
    let nodes = options.nodes.as_deref().map(|path| within(path, || node_list(&read(path)?))).transpose()?;
    nodes.iter().flatten().for_each(|(name, _)| stage.add_node(name, 1, AMPLE_BYTES));
    if let Some(path) = &options.qmgr {
        within(path, || obey(&mut stage, &read(path)?, options.procs.is_some()))?;
    }
    // A trace does not say where a job came from.
    for object in [Object::Server, Object::Queue] {
        stage.manage(change(object, Vec::new(), vec![setting("acl_host_enable", "False")])).map_err(told)?;
    }
    // After the script, which creates the site's resources.
    for (name, resources) in nodes.into_iter().flatten() {
        for (property, _) in resources.iter().filter(|(_, value)| value == PROPERTY) {
            let kind = vec![setting("type", "boolean"), setting("flag", "h")];
            if stage.state().catalogue.find(property).is_none() {
                let creation = Manage {
                    verb: Verb::Create.into(),
                    ..change(Object::Resource, vec![property.clone()], kind)
                };
                stage.manage(creation).map_err(told).with_context(|| format!("node {}", quoted(&name)))?;
            }
        }
        let settings = resources.iter().map(|(resource, value)| Setting {
            resource: resource.clone(),
            ..setting("resources_available", value)
        });
        let change = change(Object::Node, vec![name.clone()], settings.collect());
        stage.manage(change).map_err(told).with_context(|| format!("node {}", quoted(name)))?;
    }
    if options.policy == Policy::Easy {
        let weight = |term| {
            format!("{}={}", Term::name(term), u8::from(matches!(term, Term::Service | Term::QueueTime)))
        };
        let weights = TERMS.map(|it| weight(it.term)).join(",");
        let order = [
            ("priority_weights", &*weights),
            ("priority_caps", "qtime=1e9,service=1e9"),
            ("flood_jobs", "0"),
            ("preemptive_sched", "False"),
        ];
        stage
            .manage(change(Object::Sched, Vec::new(), order.map(|(name, value)| setting(name, value)).into()))
            .map_err(told)?;
        stage
            .manage(change(Object::Server, Vec::new(), vec![setting("backfill_depth", "1")]))
            .map_err(told)?;
    }
    Ok(stage)
}

fn within<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().with_context(|| format!("in {}", path.display()))
}

fn read(path: &Path) -> Result<String> {
    Ok(fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
}

pub fn setting(attribute: &str, value: &str) -> Setting {
    Setting { attribute: attribute.into(), value: value.to_owned().into(), ..Setting::default() }
}

fn change(object: Object, names: Vec<String>, settings: Vec<Setting>) -> Manage {
    Manage { verb: Verb::Set.into(), object: object.into(), names, settings }
}

fn told(refusal: Refusal) -> anyhow::Error {
    anyhow!("{}: {}", refusal.message.trim_end(), refusal.advice)
}

/// With one pool, the script's nodes are left out.
fn obey(stage: &mut Stage, script: &str, is_pool: bool) -> Result<()> {
    let changes = qorum_client::changes_in(script.as_bytes()).map_err(anyhow::Error::msg)?;
    for (line, change) in
        changes.into_iter().filter(|(_, change)| !is_pool || change.object() != Object::Node)
    {
        if (change.verb(), change.object()) == (Verb::Create, Object::Node) {
            let new: Vec<_> =
                change.names.iter().filter(|name| !stage.state().nodes.contains_key(name.as_str())).collect();
            new.into_iter().for_each(|name| stage.add_node(name, 1, AMPLE_BYTES));
        }
        let existing = [error::QUEUE_EXISTS, error::NODE_EXISTS, error::DUPLICATE].map(|error| error.code);
        let done = match stage.manage(change.clone()) {
            Err(refusal) if existing.contains(&refusal.code) => {
                stage.manage(Manage { verb: Verb::Set.into(), ..change })
            }
            done => done,
        };
        done.map_err(told).with_context(|| format!("line {line}"))?;
    }
    Ok(())
}

/// A line for each node, as in Torque's `nodes` file, or the paragraphs of `pbsnodes -a`.
fn node_list(text: &str) -> Result<Vec<Listed>> {
    let mut nodes: Vec<Listed> = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        if let (Some((name, value)), Some((_, resources))) = (line.split_once(" = "), nodes.last_mut())
            && !name.trim().contains(' ')
        {
            let resource = name.trim().strip_prefix("resources_available.");
            resources.extend(resource.map(|resource| (resource.to_owned(), value.trim().to_owned())));
            continue;
        }
        let mut words = line.split_whitespace();
        let Some(name) = words.next() else { continue };
        let resource =
            |word: &str| match word.split_once('=').map(|(name, value)| (name.to_ascii_lowercase(), value)) {
                Some((name, value)) => {
                    let ours = [("np", resource::NCPUS), ("gpus", resource::NGPUS)]
                        .into_iter()
                        .find(|(torques, _)| *torques == name);
                    (ours.map_or(name, |(_, ours)| ours.into()), value.to_owned())
                }
                None => (word.to_owned(), PROPERTY.to_owned()),
            };
        nodes.push((name.to_owned(), words.map(resource).collect()));
    }
    match nodes.iter().find(|(_, resources)| resources.iter().all(|(name, _)| name != resource::NCPUS)) {
        Some((name, _)) => bail!("node {} has no ncpus", quoted(name)),
        None => Ok(nodes),
    }
}
