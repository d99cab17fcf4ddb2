//! Replays dialogues recorded from OpenPBS, each on a fresh cluster, and reports where answers differ.

mod transcript;

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
};

use nix::{sched::CloneFlags, unistd::sethostname};

use crate::{Sandbox, in_namespaces};
use transcript::Step;

const PRELUDE: &str = include_str!("../../conformance/prelude.sh");
const CLUSTER: &str = "timeout 120 qorum local --nodes 3 --ncpus 4 --mem 8gb --";
const STEP_ENDED: &str = "@@step-ended ";
/// A case mostly waits.
const AT_ONCE: usize = 4;

/// A case itself, or every case in a folder.
pub fn cases(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut found: Vec<_> = entries.flat_map(|entry| cases(&entry.unwrap().path())).collect();
    found.sort();
    found
}

/// A report for each case that fails.
pub fn replay_all(cases: &[PathBuf]) -> Vec<String> {
    let (waiting, failures) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    let work = || {
        while let Some(case) = next() {
            let differences = in_namespaces(CloneFlags::CLONE_NEWUTS, || replay(case));
            if !differences.is_empty() {
                failures.lock().unwrap().push(format!("FAIL {}\n{differences}", case.display()));
            }
        }
    };
    thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    failures.into_inner().unwrap()
}

fn replay(case: &Path) -> String {
    sethostname("head").unwrap();
    let text = fs::read_to_string(case).unwrap_or_else(|error| panic!("{}: {error}", case.display()));
    let steps = transcript::parse(&text);
    assert!(!steps.is_empty(), "{} has no commands", case.display());
    let answers = execute(&steps);
    let marked = |mark: &str, lines: &[String]| {
        lines.iter().map(|line| format!("{mark} {line}\n")).collect::<String>()
    };
    let different = steps.iter().zip(&answers).filter(|(step, answer)| step.expected != **answer);
    different
        .map(|(step, answer)| {
            format!("$ {}\n{}{}", step.command, marked("-", &step.expected), marked("+", answer))
        })
        .collect()
}

/// The lines that each step printed, up to the first that did not finish.
fn execute(steps: &[Step]) -> Vec<Vec<String>> {
    let sandbox = Sandbox::default();
    let folder = sandbox.path("w");
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    let script: String =
        steps.iter().map(|step| format!("{}\nprintf '\\n{STEP_ENDED}%s\\n' $?\n", step.command)).collect();
    sandbox.write("case.sh", format!("{PRELUDE}\ncd w\nexec >../out 2>&1\n{script}"));
    // Into a file, since what a case leaves in the background would hold a pipe open.
    sandbox
        .command("sh")
        .args(["-c", &format!("{CLUSTER} bash case.sh </dev/null >log 2>&1")])
        .status()
        .unwrap();

    let output = fs::read(sandbox.path("out")).unwrap_or_default();
    let output = transcript::normalise(&String::from_utf8_lossy(&output), folder.to_str().unwrap());
    let lines = |text: &str| text.lines().map(|line| line.trim_end().to_owned()).collect::<Vec<_>>();
    let (mut answers, mut rest) = (Vec::new(), output.as_str());
    while let Some((printed, after)) = rest.split_once(&format!("\n{STEP_ENDED}")) {
        let (status, after) = after.split_once('\n').unwrap_or((after, ""));
        let mut answer = lines(printed);
        answer.extend((status != "0").then(|| format!("[{status}]")));
        answers.push(answer);
        rest = after;
    }
    if answers.len() < steps.len() {
        answers.push(lines(&format!("{rest}\n{}[did not finish]", sandbox.read("log"))));
    }
    answers
}
