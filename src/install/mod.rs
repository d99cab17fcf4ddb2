//! `qorum links` and `qorum manuals`: what goes beside the program, whether cargo or a package installs it.

mod completions;
mod man;

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap_complete::Shell;
use qorum_client::{ATTACH, COMMANDS, JOBS, REPORT};

use crate::site::say;

#[derive(Args)]
pub struct Links {
    /// Where to make them [default: beside this program]
    dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct Manuals {
    /// Such as ~/.local/share or /usr/local/share
    dir: PathBuf,
}

impl Links {
    /// Another system's `qsub` is never replaced.
    pub fn make(self) -> Result<()> {
        let program = env::current_exe()?;
        let home = program.parent().context("the program is in no folder")?;
        let dir = make_folder(self.dir.as_deref().unwrap_or(home))?.canonicalize()?;
        let target = program.strip_prefix(&dir).unwrap_or(&program);
        let links: Vec<_> = COMMANDS.iter().map(|command| dir.join(command.name)).collect();
        for link in links.iter().filter(|link| link.symlink_metadata().is_ok()) {
            let is_ours = link.read_link().is_ok_and(|old| old.file_name() == program.file_name());
            ensure!(is_ours, "{} is another program: remove it, or name another folder", link.display());
        }
        for link in links.iter().filter(|link| !link.read_link().is_ok_and(|old| old == target)) {
            let _ = fs::remove_file(link);
            symlink(target, link).with_context(|| format!("cannot make {}", link.display()))?;
        }
        say(format_args!("qsub, qstat and {} more commands are in {}.", links.len() - 2, dir.display()))
    }
}

impl Manuals {
    pub fn write(self, qorum: clap::Command) -> Result<()> {
        let pages = make_folder(&self.dir.join("man/man1"))?;
        clap_mangen::generate_to(qorum.clone(), &pages)
            .with_context(|| format!("cannot write in {}", pages.display()))?;
        let subcommands = [ATTACH, JOBS, REPORT];
        for command in COMMANDS.iter().chain(subcommands) {
            let name = command.name.replace(' ', "-");
            fs::write(pages.join(format!("{name}.1")), man::page(&name, command.manual))?;
        }

        let described = |command: &qorum_client::Command| completions::described(command.manual);
        let qorum = subcommands.into_iter().map(described).fold(qorum, |qorum, subcommand| {
            qorum.mut_subcommand(subcommand.get_name(), |_| subcommand.clone())
        });
        for mut command in COMMANDS.iter().map(described).chain([qorum]) {
            let name = command.get_name().to_owned();
            for (shell, folder, file) in [
                (Shell::Bash, "bash-completion/completions", name.clone()),
                (Shell::Zsh, "zsh/site-functions", format!("_{name}")),
                (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
            ] {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command, &name, &mut script);
                fs::write(make_folder(&self.dir.join(folder))?.join(file), script)?;
            }
        }
        Ok(())
    }
}

fn make_folder(path: &Path) -> Result<PathBuf> {
    fs::create_dir_all(path).map(|()| path.into()).with_context(|| format!("cannot make {}", path.display()))
}

/// The lines of a command's help, each with the indented ones that continue it.
fn help_lines(help: &str) -> Vec<HelpLine<'_>> {
    let mut lines = Vec::new();
    for line in help.lines() {
        match (line.strip_prefix("  "), lines.last_mut()) {
            (Some(more), Some(HelpLine::Item(_, meaning))) if more.starts_with("  ") => {
                *meaning = format!("{meaning} {}", more.trim()).trim().into();
            }
            (Some(item), _) => {
                let (term, meaning) = item.trim().split_once("  ").unwrap_or((item.trim(), ""));
                lines.push(HelpLine::Item(term, meaning.trim().into()));
            }
            (None, _) => lines.push(HelpLine::Prose(line)),
        }
    }
    lines
}

enum HelpLine<'a> {
    Prose(&'a str),
    /// An option or an example, and what it does.
    Item(&'a str, String),
}
