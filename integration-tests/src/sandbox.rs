//! A test's own folder, and shell commands run in it.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::Arc,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{PATIENCE, program};

/// Clones share the folder, and the last one removes it.
#[derive(Clone)]
pub struct Sandbox {
    folder: Arc<TempDir>,
    variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Outcome {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Default for Sandbox {
    /// Every user may write in it, and `qorum` is on its PATH.
    fn default() -> Self {
        let folder = Arc::new(tempfile::Builder::new().prefix("qtest-").tempdir_in("/tmp").unwrap());
        fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
        let bin = folder.path().join(".bin");
        fs::create_dir(&bin).unwrap();
        symlink(program(), bin.join("qorum")).unwrap();
        let path = format!("{}:{}", bin.display(), env::var("PATH").unwrap());
        Self { folder, variables: vec![("PATH".into(), path)] }
    }
}

impl Sandbox {
    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for of_another_cluster in ["QORUM_SOCKET", "PBS_DEFAULT", "PBS_SERVER"] {
            command.env_remove(of_another_cluster);
        }
        command.current_dir(self.folder.path()).envs(self.variables.clone());
        command
    }

    /// Runs a line of bash.
    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        const TIMED_OUT: i32 = 124;
        let mut command = self.command("timeout");
        command.args([
            "--kill-after=5",
            &PATIENCE.as_secs().to_string(),
            "bash",
            "-o",
            "pipefail",
            "-c",
            line,
        ]);
        let outcome = Outcome::from(command.output().unwrap());
        assert_ne!(outcome.code, Some(TIMED_OUT), "`{line}` hung: {outcome:?}");
        outcome
    }

    /// The output, without its last line end, of a line that must succeed and complain of nothing.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert!(outcome.code == Some(0) && outcome.stderr.is_empty(), "`{line}` failed: {outcome:?}");
        outcome.stdout.trim_end_matches('\n').to_owned()
    }

    /// A command's output as JSON. The parser is strict.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let text = self.ok(line);
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("`{line}`: {error} in {text}"))
    }

    /// The exit code and complaint of a line that must fail and print nothing else.
    #[track_caller]
    pub fn refused(&self, line: &str) -> (i32, String) {
        match self.run(line) {
            Outcome { code: Some(code @ 1..), stdout, stderr } if stdout.is_empty() => (code, stderr),
            outcome => panic!("`{line}` was not refused: {outcome:?}"),
        }
    }
}
