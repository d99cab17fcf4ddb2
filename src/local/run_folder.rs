//! The temporary folder of one start: sockets, the files of running jobs, and the commands.

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;
use qorum_common::config::SOCKET_FILE;

/// Not `TMPDIR`, which may be private, or too long for the 108 bytes of a socket's path.
const PARENT: &str = "/tmp";
const OTHERS_ENTER: u32 = 0o001;
const OTHERS_RUN: u32 = 0o005;
/// The daemon that every command talks to.
pub const LOGIN: &str = "login";

#[derive(Clone)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    /// Only root can run jobs as other users, so only root's cluster lets them in.
    pub fn create() -> io::Result<Self> {
        let mode = if geteuid().is_root() { 0o755 } else { 0o700 };
        let permissions = Permissions::from_mode(mode);
        let made = Self(
            tempfile::Builder::new().prefix("qorum-").permissions(permissions).tempdir_in(PARENT)?.keep(),
        );
        // Without it, the nodes say that they offer no scratch there.
        let _ = DirBuilder::new().mode(mode).create(made.in_memory());
        Ok(made)
    }

    /// For `scratch_shm`.
    pub fn in_memory(&self) -> PathBuf {
        Path::new("/dev/shm").join(self.0.file_name().unwrap_or_default())
    }

    /// With all that its nodes have outside it. Their processes must be dead.
    pub fn remove(&self) {
        fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|daemon| qorum_mom::clear_away(&daemon.path()));
        for folder in [self.in_memory(), self.0.clone()] {
            let _ = qorum_mom::remove_tree(&folder);
        }
    }

    pub fn of_daemon(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn socket(&self) -> PathBuf {
        self.of_daemon(LOGIN).join(SOCKET_FILE)
    }

    pub fn commands(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// What stands in for `--dir`.
    pub fn temporary_dir(&self) -> PathBuf {
        self.0.join("dir")
    }

    pub fn install_commands(&self) -> io::Result<()> {
        let commands = self.commands();
        fs::create_dir(&commands)?;
        install_program(&commands.join("qorum"))?;
        for command in qorum_client::COMMANDS {
            symlink("qorum", commands.join(command.name))?;
        }
        // By this a command finds its cluster even where the environment was cleared, as under sudo.
        symlink(self.socket(), commands.join(SOCKET_FILE))
    }
}

fn install_program(installed: &Path) -> io::Result<()> {
    let program = env::current_exe()?;
    let allows =
        |path: &Path, bits| path.metadata().is_ok_and(|file| file.permissions().mode() & bits == bits);
    let runnable = allows(&program, OTHERS_RUN);
    let reachable = program.ancestors().skip(1).all(|folder| allows(folder, OTHERS_ENTER));
    if !geteuid().is_root() || (runnable && reachable) {
        return symlink(program, installed);
    }
    if runnable && fs::hard_link(&program, installed).is_ok() {
        return Ok(());
    }
    fs::copy(program, installed)?;
    fs::set_permissions(installed, Permissions::from_mode(0o755))
}
