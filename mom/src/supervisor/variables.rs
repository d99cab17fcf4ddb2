//! A job's environment.

use std::{borrow::Cow, collections::BTreeMap, ffi::CString, ffi::NulError, path::Path};

use qorum_common::{config::SOCKET_VARIABLE, environment};

use super::command_line::bytes;
use crate::owner::Account;

const DEFAULT_PATH: &[u8] = b"/usr/local/bin:/usr/bin:/bin";
/// `qsub -V` in a subjob submits these, and they would make a plain job look like a subjob.
const NEVER_INHERITED: [&[u8]; 2] = [b"PBS_ARRAY_ID", b"PBS_ARRAY_INDEX"];

pub struct Sources<'a> {
    pub submitted: &'a [u8],
    pub from_server: &'a [u8],
    pub account: &'a Account,
    pub shell: &'a Path,
    pub nodefile: &'a Path,
    pub tmpdir: &'a Path,
    pub socket: &'a Path,
}

pub struct Variables<'a>(BTreeMap<&'a [u8], Cow<'a, [u8]>>);

impl<'a> Variables<'a> {
    pub fn new(sources: &Sources<'a>) -> Self {
        let account = sources.account;
        let from_node = [
            ("HOME", bytes(&account.home)),
            ("USER", account.name.as_bytes()),
            ("LOGNAME", account.name.as_bytes()),
            ("SHELL", bytes(sources.shell)),
            ("ENVIRONMENT", b"BATCH"),
            ("PBS_ENVIRONMENT", b"PBS_BATCH"),
            ("PBS_NODENUM", b"0"),
            ("PBS_TASKNUM", b"1"),
            ("PBS_JOBDIR", bytes(&account.home)),
            ("PBS_NODEFILE", bytes(sources.nodefile)),
            ("TMPDIR", bytes(sources.tmpdir)),
            (SOCKET_VARIABLE, bytes(sources.socket)),
        ];
        let weakest_first = [(&b"PATH"[..], DEFAULT_PATH)]
            .into_iter()
            .chain(
                environment::variables(sources.submitted).filter(|(name, _)| !NEVER_INHERITED.contains(name)),
            )
            .chain(environment::variables(sources.from_server))
            .chain(from_node.map(|(name, value)| (name.as_bytes(), value)));
        let mut variables = BTreeMap::new();
        variables.extend(weakest_first.map(|(name, value)| (name, Cow::Borrowed(value))));
        Self(variables)
    }

    pub fn path(&self) -> &[u8] {
        &self.0[&b"PATH"[..]]
    }

    pub fn put_first_on_path(&mut self, folder: &Path) {
        let path = [bytes(folder), b":", self.path()].concat();
        self.0.insert(b"PATH", path.into());
    }

    pub fn to_c_strings(&self) -> Result<Vec<CString>, NulError> {
        let item = |(name, value): (&&[u8], &Cow<[u8]>)| {
            let mut item = Vec::with_capacity(name.len() + value.len() + "=\0".len());
            [name, &b"="[..], value].iter().for_each(|part| item.extend_from_slice(part));
            CString::new(item)
        };
        self.0.iter().map(item).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::owner::Owner;

    fn values(submitted: &str, from_server: &str, name: &str) -> Vec<String> {
        let owner = Owner::new(1000, 1000, []);
        let account =
            &Account { name: "ana".into(), home: "/home/ana".into(), shell: "/bin/sh".into(), owner };
        let (submitted, from_server, path) = (submitted.as_bytes(), from_server.as_bytes(), Path::new("/x"));
        let sources = Sources {
            submitted,
            from_server,
            account,
            shell: path,
            nodefile: path,
            tmpdir: path,
            socket: path,
        };
        let items = Variables::new(&sources).to_c_strings().unwrap();
        let value =
            |item: &CString| Some(item.to_str().ok()?.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        items.iter().filter_map(value).collect()
    }

    #[test]
    fn what_describes_this_job_wins_over_what_was_submitted() {
        assert_eq!(values("HOME=/elsewhere\0", "", "HOME"), ["/home/ana"]);
        assert_eq!(values("PBS_JOBID=1.head\0", "PBS_JOBID=2.head\0", "PBS_JOBID"), ["2.head"]);
        assert!(values("PBS_ARRAY_INDEX=4\0", "", "PBS_ARRAY_INDEX").is_empty());
    }

    #[test]
    fn other_submitted_variables_arrive_as_they_are() {
        assert_eq!(values("PATH=/mine\0", "", "PATH"), ["/mine"]);
        assert_eq!(values("BASH_FUNC_f%%=() { a=b\n}\0", "", "BASH_FUNC_f%%"), ["() { a=b\n}"]);
    }
}
