//! The `depend` attribute: `afterok:12:13[],afterany:14`, `beforeok:9`, `on:2`, `runone:7`.

use crate::{BadValue, job_id::JobId, job_id::JobRef, limits, quoted, whole_number};

/// What one job must do before another may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Started,
    Succeeded,
    Failed,
    Ended,
    /// It is queued again. This is how the other jobs of a `runone` wait while one of them runs.
    Requeued,
}

impl Condition {
    pub const ALL: [Self; 5] = [Self::Started, Self::Succeeded, Self::Failed, Self::Ended, Self::Requeued];

    /// What follows `after` or `before`.
    pub fn suffix(self) -> Option<&'static str> {
        match self {
            Self::Started => Some(""),
            Self::Succeeded => Some("ok"),
            Self::Failed => Some("notok"),
            Self::Ended => Some("any"),
            Self::Requeued => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    After(Condition),
    Before(Condition),
    RunOne,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Dependencies<'a> {
    /// How many jobs will name this one with a `before`.
    pub on: u32,
    pub jobs: Vec<Dependency<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Dependency<'a> {
    pub relation: Relation,
    pub job: JobId,
    /// As typed, with its server.
    pub named: &'a str,
    pub servers: [&'a str; 2],
}

fn relation(word: &str) -> Option<Relation> {
    let word = word.to_ascii_lowercase();
    // Torque has other words for arrays.
    let word = word.strip_suffix("startarray").or(word.strip_suffix("array")).unwrap_or(&word);
    let condition = |start| {
        let suffix = word.strip_prefix(start)?;
        Condition::ALL.into_iter().find(|condition| condition.suffix() == Some(suffix))
    };
    let ordered = condition("after").map(Relation::After).or(condition("before").map(Relation::Before));
    ordered.or((word == "runone").then_some(Relation::RunOne))
}

pub fn parse(text: &str) -> Result<Dependencies<'_>, BadValue> {
    let too_many = || BadValue(format!("a job may have {} dependencies at most", limits::DEPENDENCIES));
    let mut all = Dependencies::default();
    let mut parts = split_outside_brackets(text).peekable();
    while let Some((_, word)) = parts.next() {
        let bad = |advice| BadValue::new(word, "a dependency", advice);
        let mut operands = std::iter::from_fn(|| parts.next_if(|(before, _)| *before == ':')).peekable();
        if word.eq_ignore_ascii_case("on") {
            let count = operands.next().and_then(|(_, count)| whole_number(count));
            all.on = count.filter(|count| *count > 0).ok_or_else(|| bad("give a count, as in on:2"))?;
            if operands.next().is_some() || all.on as usize > limits::DEPENDENCIES {
                return Err(too_many());
            }
            continue;
        }
        let relation = relation(word).ok_or_else(|| {
            bad("give after, afterok, afternotok, afterany, the same with before, on or runone")
        })?;
        operands.peek().ok_or_else(|| bad("name its jobs, as in afterok:12:13"))?;
        for named in operands.map(|(_, named)| named.trim_ascii()) {
            if named.contains("][") {
                let advice = "wait for the whole array, or name subjobs as in 12[1-5]";
                return Err(BadValue(format!("the count in {} is not supported: {advice}", quoted(named))));
            }
            let JobRef { sequence, subjobs, server, at_server } = JobRef::parse(named)?;
            let indices = subjobs.iter().flat_map(|indices| indices.iter()).map(Some);
            for index in indices.chain(subjobs.is_none().then_some(None)) {
                if all.jobs.len() == limits::DEPENDENCIES {
                    return Err(too_many());
                }
                all.jobs.push(Dependency {
                    relation,
                    job: JobId { sequence, index },
                    named,
                    servers: [server, at_server],
                });
            }
        }
    }
    Ok(all)
}

/// Each part with the separator before it.
fn split_outside_brackets(text: &str) -> impl Iterator<Item = (char, &str)> {
    let (mut is_inside, mut before) = (false, ',');
    let parts = text.split_inclusive(move |character| {
        is_inside = (is_inside || character == '[') && character != ']';
        !is_inside && matches!(character, ':' | ',')
    });
    // A separator at the end leaves an empty part, which is an error like any other.
    let last = (text.is_empty() || text.ends_with([':', ','])).then_some("");
    parts.chain(last).map(move |part| {
        let after = part.chars().next_back().filter(|last| matches!(last, ':' | ','));
        let part = after.map_or(part, |_| &part[..part.len() - 1]);
        (std::mem::replace(&mut before, after.unwrap_or(',')), part.trim())
    })
}
