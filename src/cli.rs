//! The command line of everything that is not a PBS command.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use qorum_client::{ATTACH, COMMANDS, JOBS, REPORT, switchboard};
use qorum_common::{config::Config, connection::CallError};

use crate::{
    admit,
    daemon::{self, Kind},
    doctor, install, local, simulate,
    site::{self, ConfigFile},
};

#[derive(Parser)]
#[command(name = "qorum", about, after_help = pbs_commands())]
#[command(arg_required_else_help = true, args_conflicts_with_subcommands = true)]
struct Cli {
    /// Print the version
    #[arg(short = 'V', long)]
    version: bool,
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Start a cluster on this machine, run a command or a shell beside it, and stop it
    Local(local::Options),
    /// Run a head or the witness: the queues, the scheduler and the history
    Server(ConfigFile),
    /// Run a compute node's agent
    Mom(ConfigFile),
    /// Run the relay alone, on a host that only submits jobs
    Login(ConfigFile),
    #[command(about = ATTACH.manual.summary)]
    Attach,
    #[command(about = JOBS.manual.summary)]
    Jobs,
    #[command(about = REPORT.manual.summary)]
    Report,
    /// Replay a log of jobs through the scheduler, to try a policy
    Simulate(simulate::Options),
    /// For PAM on a node: succeed only if the user in PAM_USER has a job running here
    Admit(ConfigFile),
    /// Check this host, and say how to mend what is wrong
    Doctor(doctor::Options),
    /// Check a TOML file, and do nothing else
    Check(ConfigFile),
    /// Make qsub, qstat and the other commands, as links to this program
    Links(install::Links),
    /// Write the man pages, and completions for bash, zsh and fish
    Manuals(install::Manuals),
    #[command(name = switchboard::SUBCOMMAND, hide = true)]
    Switchboard(ConfigFile),
    #[command(flatten)]
    Site(site::Task),
    #[command(name = local::keeper::SUBCOMMAND, hide = true)]
    Keeper(local::Shape),
}

fn pbs_commands() -> String {
    let heading = "PBS commands, run as `qorum NAME` or through a link of that name:".to_owned();
    COMMANDS
        .iter()
        .fold(heading, |text, command| format!("{text}\n  {:11}{}", command.name, command.manual.summary))
}

pub fn run() -> ExitCode {
    perform(Cli::parse().task).unwrap_or_else(|error| {
        // Not `eprintln`, which panics when the log's disk is full.
        let _ = writeln!(io::stderr(), "qorum: {error:#}");
        if matches!(error.downcast_ref(), Some(CallError::Unreachable { .. })) {
            ExitCode::from(255)
        } else {
            ExitCode::FAILURE
        }
    })
}

fn perform(task: Option<Task>) -> Result<ExitCode> {
    // A process started through /proc/self/exe would be listed as `exe`.
    nix::sys::prctl::set_name(c"qorum")?;
    let (kind, file) = match task {
        None => {
            io::stdout().write_all(qorum_client::version_text().as_bytes())?;
            return Ok(ExitCode::SUCCESS);
        }
        Some(Task::Local(options)) => return local::run(&options),
        Some(Task::Keeper(shape)) => return local::keeper::run(&shape),
        Some(Task::Attach | Task::Jobs | Task::Report) => {
            unreachable!("`main` runs it, as it does the PBS commands")
        }
        Some(Task::Simulate(options)) => return simulate::run(&options).map(|()| ExitCode::SUCCESS),
        Some(Task::Admit(file)) => return admit::run(&file),
        Some(Task::Doctor(options)) => return doctor::run(&options),
        Some(Task::Check(file)) => return Config::load(&file.config).map(|_| ExitCode::SUCCESS),
        Some(Task::Links(links)) => return links.make().map(|()| ExitCode::SUCCESS),
        Some(Task::Manuals(manuals)) => return manuals.write(Cli::command()).map(|()| ExitCode::SUCCESS),
        Some(Task::Switchboard(file)) => return daemon::run_switchboard(&file).map(|()| ExitCode::SUCCESS),
        Some(Task::Site(task)) => return task.perform(),
        Some(Task::Server(file)) => (Kind::Server, file),
        Some(Task::Mom(file)) => (Kind::Mom, file),
        Some(Task::Login(file)) => (Kind::Login, file),
    };
    match daemon::run(kind, &file)? {}
}
