//! The `pbs.conf` that each daemon keeps, for tools that read it. Qorum itself does not.

use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

use qorum_common::config::{Config, PBS_CONF_FILE};

use crate::daemon::Kind;

/// The packages link the commands into its `bin`.
const USUAL_EXEC: &str = "/opt/pbs";

pub fn write(config: &Config, kind: Kind, server: &str) -> io::Result<()> {
    let exec = config.node.commands_dir.as_deref().and_then(Path::parent).unwrap_or(Path::new(USUAL_EXEC));
    // Scripts source it.
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let (exec, home) = (quoted(exec), quoted(&config.data_dir));
    let (is_server, is_mom) = (u8::from(kind == Kind::Server), u8::from(kind == Kind::Mom));
    let text = format!(
        "PBS_SERVER={server}\nPBS_EXEC={exec}\nPBS_HOME={home}\nPBS_START_SERVER={is_server}\n\
         PBS_START_SCHED={is_server}\nPBS_START_COMM=0\nPBS_START_MOM={is_mom}\n"
    );
    let file = config.run_dir.join(PBS_CONF_FILE);
    let fresh = file.with_extension("new");
    fs::create_dir_all(&config.run_dir)?;
    fs::write(&fresh, text)?;
    fs::set_permissions(&fresh, fs::Permissions::from_mode(0o644))?;
    fs::rename(fresh, file)
}
