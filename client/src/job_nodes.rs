//! The nodes of the job that a command runs in, from files on its node. So it needs no head.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use qorum_common::{
    config::{ADDRESSES_FILE, JOB_FOLDER_VARIABLE, SWITCHBOARD_FILE},
    job_id::names_server,
    quoted,
};
use qorum_proto::{Task, call};

use crate::{
    call::{Streams, Target, failure},
    failure::Failure,
};

pub struct JobNodes {
    job: String,
    switchboard: PathBuf,
    /// Those of PBS_NODEFILE.
    pub lines: Vec<String>,
    addresses: BTreeMap<String, String>,
}

impl JobNodes {
    pub fn from_environment() -> Result<Self, Failure> {
        // Not beside PBS_NODEFILE, which scripts replace with lists of their own.
        let (Ok(job), Some(folder)) =
            (env::var("PBS_JOBID"), env::var_os(JOB_FOLDER_VARIABLE).map(PathBuf::from))
        else {
            return Err(Failure {
                advice: "run it from inside a job".into(),
                ..failure("not executing under PBS")
            });
        };
        let nodefile = folder.join("nodefile");
        let lines = fs::read_to_string(&nodefile)
            .map_err(|error| failure(format!("cannot read {}: {error}", nodefile.display())))?;
        let addresses = fs::read_to_string(folder.join(ADDRESSES_FILE)).unwrap_or_default();
        let addresses = addresses.lines().filter_map(|line| line.split_once(' '));
        Ok(Self {
            job,
            switchboard: folder.ancestors().nth(2).unwrap_or(&folder).join(SWITCHBOARD_FILE),
            lines: lines.lines().map(String::from).collect(),
            addresses: addresses.map(|(node, address)| (node.into(), address.into())).collect(),
        })
    }

    /// The first line that names a host, with or without its domain.
    pub fn line_of(&self, host: &str) -> Result<usize, Failure> {
        let exact = self.lines.iter().position(|node| node == host);
        let line =
            exact.or_else(|| self.lines.iter().position(|node| !host.is_empty() && names_server(host, node)));
        line.ok_or_else(|| Failure {
            advice: "PBS_NODEFILE lists them".into(),
            ..failure(format!("host {} is not a node in job {}", quoted(host), self.job))
        })
    }

    /// Runs a task on the node of that line, and gives its exit status.
    pub fn run(&self, line: usize, task: Task, sends_input: bool) -> Result<i32, Failure> {
        let node = self.lines[line].clone();
        let address = self.addresses.get(&node).cloned().unwrap_or_default();
        let target = Target { switchboard: self.switchboard.clone(), job: self.job.clone(), node, address };
        let task = Task { node_number: Some(line as u32), ..task };
        target.call(call::Kind::Task(task))?.converse(Streams { sends_input, ..Streams::default() })
    }
}
