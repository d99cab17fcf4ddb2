//! Looking at jobs, and jobs that run until a test lets them end.

use serde_json::Value;

use crate::{Sandbox, eventually};

/// Each run adds a line to `NAME.runs`, and ends with the status that the test puts in `NAME.status`.
const GATE: &str = r#"
cd "$PBS_O_WORKDIR" || exit 100
name=$1$PBS_ARRAY_INDEX
echo "$name began"
echo $$ >>"$name.runs"
until [ -s "$name.status" ]; do
    [ -e "$name.runs" ] && sleep 0.05 || exit 100
done
exit "$(cat "$name.status")"
"#;

pub struct Gated<'a> {
    sandbox: &'a Sandbox,
    name: String,
    pub id: String,
}

impl Sandbox {
    /// Every attribute of a job, finished or not.
    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.json(&format!("qstat -x -f -F json '{id}'"))["Jobs"][id].take()
    }

    /// The job as it was first seen in that state.
    #[track_caller]
    pub fn await_state(&self, id: &str, state: &str) -> Value {
        let mut job = Value::Null;
        eventually(&format!("{id} is in state {state}"), || {
            job = self.job(id);
            assert!(job["job_state"] != "F" || state == "F", "{id} ended before it was {state}: {job:#}");
            job["job_state"] == state
        });
        job
    }

    #[track_caller]
    pub fn exit_status(&self, id: &str) -> i64 {
        let job = self.await_state(id, "F");
        job["Exit_status"].as_i64().unwrap_or_else(|| panic!("{id} has no exit status: {job:#}"))
    }

    /// Runs a job that must succeed, and gives its output without the last line end.
    #[track_caller]
    pub fn output_of(&self, name: &str, options: &str, script: &str) -> String {
        let id = self.submit(name, options, script);
        let status = self.exit_status(&id);
        assert_eq!(status, 0, "{}\n{}", self.comment(&id), self.read(&format!("{name}.err")));
        self.read(&format!("{name}.out")).trim_end().to_owned()
    }

    #[track_caller]
    pub fn comment(&self, id: &str) -> String {
        self.job(id)["comment"].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> Value {
        self.json(&format!("pbsnodes -F json {name}"))["nodes"][name].take()
    }

    /// Waits until a file has a whole line, and gives what it has.
    #[track_caller]
    pub fn await_file(&self, name: &str) -> String {
        let read = || std::fs::read_to_string(self.path(name)).unwrap_or_default();
        eventually(&format!("{name} is written"), || read().ends_with('\n'));
        read().trim_end().to_owned()
    }

    /// Submits a job that has no login shell, so that it does not depend on anyone's profile.
    #[track_caller]
    pub fn submit(&self, name: &str, options: &str, script: &str) -> String {
        self.write(&format!("{name}.sh"), script);
        self.ok(&format!(
            "qsub -N {name} -o {name}.out -e {name}.err {options} -- /bin/sh $PWD/{name}.sh {name}"
        ))
    }

    #[track_caller]
    pub fn submit_gated(&self, name: &str, options: &str) -> Gated<'_> {
        self.gated(name, &self.submit(name, options, GATE))
    }

    /// Returns once the job's script is running.
    #[track_caller]
    pub fn start_gated(&self, name: &str) -> Gated<'_> {
        let job = self.submit_gated(name, "");
        job.await_runs(1);
        job
    }

    /// A gated job that was submitted earlier.
    pub fn gated(&self, name: &str, id: &str) -> Gated<'_> {
        Gated { sandbox: self, name: name.to_owned(), id: id.to_owned() }
    }
}

impl Gated<'_> {
    pub fn subjob(&self, index: u32) -> Self {
        let id = self.id.replace("[]", &format!("[{index}]"));
        self.sandbox.gated(&format!("{}{index}", self.name), &id)
    }

    /// The process id of each time that it began.
    pub fn runs(&self) -> Vec<i32> {
        let runs =
            std::fs::read_to_string(self.sandbox.path(format!("{}.runs", self.name))).unwrap_or_default();
        runs.lines().map(|pid| pid.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn await_runs(&self, count: usize) {
        eventually(&format!("{} has begun {count} times", self.name), || self.runs().len() >= count);
    }

    pub fn let_exit(&self, status: u8) {
        self.sandbox.write(&format!("{}.status", self.name), status.to_string());
    }

    /// Lets it end, and checks that it ran once and is recorded with its true status.
    #[track_caller]
    pub fn finish(&self, status: u8) {
        self.let_exit(status);
        assert_eq!(self.sandbox.exit_status(&self.id), i64::from(status));
        assert_eq!(self.runs().len(), 1, "{} ran more than once", self.name);
    }
}
