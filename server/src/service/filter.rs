//! The site's submit filter: a program that stays running, and answers each line of JSON with another.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    process::Stdio,
    sync::Mutex,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use qorum_common::{
    attribute::{self, Attributes, Change, Object, job, server},
    catalogue::Catalogue,
    error, limits,
};
use qorum_proto::{Caller, Refusal, Setting, ask, job_action, setting::Operation};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::Semaphore,
    time,
};

const MOST_PROCESSES: usize = 8;

pub struct Filter {
    idle: Mutex<Vec<Process>>,
    turns: Semaphore,
}

struct Process {
    /// Its path and the time of its file, so that a new program takes effect at once.
    program: (Vec<u8>, SystemTime),
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verdict {
    refuse: Option<String>,
    queue: Option<String>,
    #[serde(default)]
    set: BTreeMap<String, Value>,
}

impl Default for Filter {
    fn default() -> Self {
        Self { idle: Mutex::default(), turns: Semaphore::new(MOST_PROCESSES) }
    }
}

impl Filter {
    /// A filter that fails refuses the request, since it may be all that enforces a rule.
    pub async fn apply(
        &self,
        server: &Attributes,
        caller: &Caller,
        change: &mut ask::Kind,
    ) -> Result<(), Refusal> {
        let Some(program) = server.get(server::SUBMIT_FILTER) else { return Ok(()) };
        let both;
        let (event, jobs, settings, queue) = match change {
            ask::Kind::Submission(job) => {
                ("submit", &[][..], Some(&mut job.settings), Some(&mut job.destination))
            }
            ask::Kind::ChangeJobs(change) => {
                match change.action.as_mut().and_then(|action| action.kind.as_mut()) {
                    Some(job_action::Kind::Alter(alter)) if !alter.settings.iter().all(is_hold) => {
                        ("alter", &change.jobs[..], Some(&mut alter.settings), None)
                    }
                    Some(job_action::Kind::Destination(queue)) => {
                        ("move", &change.jobs[..], None, Some(queue))
                    }
                    // Jobs of two queues change queues.
                    Some(job_action::Kind::SwapWith(other)) => {
                        both = [&change.jobs[..], std::slice::from_ref(other)].concat();
                        ("order", &both[..], None, None)
                    }
                    _ => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        let attributes: BTreeMap<_, _> =
            settings.iter().flat_map(|settings| settings.iter()).map(shown).collect();
        let groups: Vec<&str> = caller.groups.split(',').collect();
        let question = json!({
            "event": event, "user": caller.user, "group": caller.group, "groups": groups, "host": caller.host,
            "jobs": jobs, "queue": queue.as_deref(), "attributes": attributes,
        });
        let usual = || attribute::by_key(Object::Server, server::FILTER_TIME_LIMIT)?.default?.parse().ok();
        let seconds = server.integer(server::FILTER_TIME_LIMIT).or_else(usual).unwrap_or(1).unsigned_abs();
        let asked =
            time::timeout(Duration::from_secs(seconds), self.ask(program, format!("{question}\n"))).await;
        let verdict =
            asked.with_context(|| format!("it took over {seconds} s")).flatten().map_err(|cause| {
                tracing::warn!("the submit filter failed: {cause:#}");
                error::SYSTEM.naming("the site's submit filter failed", format!("{cause:#}"))
            })?;
        if let Some(reason) = verdict.refuse {
            return Err(error::FILTERED.because(reason));
        }
        settings.into_iter().for_each(|settings| settings.extend(verdict.set.iter().map(setting)));
        queue.zip(verdict.queue).into_iter().for_each(|(queue, chosen)| *queue = chosen);
        Ok(())
    }

    /// A process goes back among the idle only after a good answer. Otherwise dropping it kills it.
    async fn ask(&self, path: &[u8], question: String) -> Result<Verdict> {
        let _turn = self.turns.acquire().await?;
        let file = OsStr::from_bytes(path).to_owned();
        let modified = tokio::task::spawn_blocking(move || std::fs::metadata(file)?.modified()).await?;
        let program = (path.to_vec(), modified.with_context(|| format!("cannot run {}", path.as_bstr()))?);
        let idle = {
            let mut idle = self.idle.lock().expect("no holder panics");
            idle.retain_mut(|process| {
                process.program == program && matches!(process.child.try_wait(), Ok(None))
            });
            idle.pop()
        };
        let mut process = idle.map_or_else(|| Process::start(program), Ok)?;
        process.input.write_all(question.as_bytes()).await.context("it does not read")?;
        let mut answer = String::new();
        (&mut process.output).take(limits::SETTINGS_BYTES as u64).read_line(&mut answer).await?;
        ensure!(answer.ends_with('\n'), "it gave no whole line in answer");
        let verdict = serde_json::from_str(&answer).context("its answer is not understood")?;
        ensure!(process.output.buffer().is_empty(), "it answered with more than one line");
        self.idle.lock().expect("no holder panics").push(process);
        Ok(verdict)
    }
}

impl Process {
    fn start(program: (Vec<u8>, SystemTime)) -> Result<Self> {
        let mut command = Command::new(OsStr::from_bytes(&program.0));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = child.with_context(|| format!("cannot run {}", program.0.as_bstr()))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("they are piped");
        Ok(Self { program, child, input, output: BufReader::new(output) })
    }
}

fn is_hold(setting: &Setting) -> bool {
    attribute::by_name(Object::Job, &setting.attribute).is_some_and(|attribute| attribute.key == job::HOLDS)
}

/// In one spelling where that is known, so that none slips past the filter.
fn shown(setting: &Setting) -> (String, Option<String>) {
    let (name, value) = match Change::check(Object::Job, setting, &Catalogue::OPEN) {
        Ok(change) => (change.name(), change.value),
        Err(_) => (
            [&*setting.attribute, &setting.resource].join(".").trim_end_matches('.').into(),
            setting.value.to_vec(),
        ),
    };
    (name, (setting.operation() != Operation::Unset).then(|| value.to_str_lossy().into()))
}

fn setting((name, value): (&String, &Value)) -> Setting {
    let (attribute, resource) = name.split_once('.').unwrap_or((name, ""));
    let (operation, value) = match value {
        Value::Null => (Operation::Unset, String::new()),
        Value::String(text) => (Operation::Set, text.clone()),
        other => (Operation::Set, other.to_string()),
    };
    Setting {
        attribute: attribute.into(),
        resource: resource.into(),
        operation: operation.into(),
        value: value.into(),
    }
}
