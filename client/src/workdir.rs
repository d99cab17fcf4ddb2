//! The folder that a command runs in, and output paths relative to it.

use std::{
    env, fs,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use qorum_common::{BadValue, attribute::Kind, job_id::names_server, path_variables, split_at_byte};

use crate::failure::Failure;

/// As the shell spells it, links and all, since that is the path that other hosts are likely to share.
pub fn current() -> Result<PathBuf, Failure> {
    let real = env::current_dir().map_err(|error| {
        Failure::new(3, format!("cannot stat current directory: {error}"), "change to a folder that exists")
    })?;
    let identity = |path: &Path| fs::metadata(path).ok().map(|folder| (folder.dev(), folder.ino()));
    let spelled = env::var_os("PWD").map(PathBuf::from).filter(|spelled| {
        spelled.is_absolute()
            && *spelled != real
            && identity(spelled).is_some_and(|id| Some(id) == identity(&real))
    });
    Ok(spelled.unwrap_or(real))
}

/// Makes `[host:]path` absolute, with a slash at the end if it names a folder. After a host, a relative path
/// stays so: it starts from the home folder.
pub fn output_path(workdir: &Path, typed: &[u8]) -> Vec<u8> {
    let typed = &expanded(workdir, typed)[..];
    let (host, path) = match host_and_path(typed) {
        Some((_, [])) => return [typed, b"./"].concat(),
        Some((_, path)) if !path.starts_with(b"/") => return typed.to_vec(),
        Some((host, _)) => typed.split_at(host.len() + 1),
        None => typed.split_at(0),
    };
    let mut path = workdir.join(std::ffi::OsStr::from_bytes(path));
    if path.is_dir() {
        path.push("");
    }
    [host, &path.into_os_string().into_vec()].concat()
}

pub fn folder(workdir: &Path, typed: &[u8]) -> Vec<u8> {
    let path = workdir.join(std::ffi::OsStr::from_bytes(&expanded(workdir, typed)));
    path.components().collect::<PathBuf>().into_os_string().into_vec()
}

/// The variables that are known before the job is. The server does those of the job.
fn expanded(workdir: &Path, typed: &[u8]) -> Vec<u8> {
    path_variables::expand(typed, |name| match name {
        b"HOME" | b"PBS_O_HOME" => env::var_os("HOME").map(OsStringExt::into_vec),
        b"USER" | b"LOGNAME" => {
            env::var_os("USER").or_else(|| env::var_os("LOGNAME")).map(OsStringExt::into_vec)
        }
        b"PBS_O_WORKDIR" => Some(workdir.as_os_str().as_bytes().into()),
        _ => None,
    })
}

/// A relative path may follow only this host's name, or else `12:30.log` would become `30.log` at home.
pub fn check_host(typed: &[u8]) -> Result<(), BadValue> {
    let Some((host, _)) = host_and_path(typed).filter(|(_, path)| !path.starts_with(b"/")) else {
        return Ok(());
    };
    let (host, this) = (host.to_str_lossy(), nix::unistd::gethostname().unwrap_or_default());
    if host == "localhost" || names_server(&host, &this.to_string_lossy()) {
        return Ok(());
    }
    let advice = "give host:/absolute/path, or put ./ before a file name that has a colon";
    Err(BadValue::new(typed, "a path on this host", advice))
}

fn host_and_path(typed: &[u8]) -> Option<(&[u8], &[u8])> {
    split_at_byte(typed, b':').filter(|(host, _)| Kind::Word.canonical(host).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_become_absolute_and_keep_their_host_and_slash() {
        let resolved =
            |typed: &str| String::from_utf8(output_path(Path::new("/no/work"), typed.as_bytes())).unwrap();
        assert_eq!(resolved("out"), "/no/work/out");
        assert_eq!(resolved("/dev/null"), "/dev/null");
        assert_eq!(resolved("logs/"), "/no/work/logs/");
        assert_eq!(resolved("login1:/no/out"), "login1:/no/out");
        assert_eq!(resolved("login1:out"), "login1:out");
        assert_eq!(resolved("login1:"), "login1:./");
        assert_eq!(resolved("logs/12:30"), "/no/work/logs/12:30");
    }

    #[test]
    fn a_folder_gets_a_slash() {
        let workdir = tempfile::tempdir().unwrap();
        fs::create_dir(workdir.path().join("logs")).unwrap();
        assert_eq!(
            output_path(workdir.path(), b"logs"),
            format!("{}/logs/", workdir.path().display()).into_bytes()
        );
    }
}
