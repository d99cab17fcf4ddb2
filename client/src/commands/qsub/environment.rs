//! The variables that go with a job: the `PBS_O_` ones, then those of `-v` and `-V`.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use qorum_common::{environment, limits, quoted};

use super::options::Options;
use crate::{failure::Failure, pairs};

type Variables = BTreeMap<OsString, OsString>;

const ORIGIN_PREFIX: &str = "PBS_O_";
const ORIGIN: [&str; 7] = ["HOME", "LANG", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ"];

/// How the variables start that describe a job. A job submitted from within another must not inherit them.
const OF_THIS_JOB: [&str; 9] = [
    "PBS_ARRAY",
    "PBS_ENVIRONMENT",
    "PBS_JOB",
    "PBS_MOMPORT",
    "PBS_NODE",
    "PBS_NP",
    "PBS_NUM_",
    "PBS_QUEUE",
    "PBS_TASKNUM",
];

/// Copying the whole environment is a measurable part of a plain `qsub`.
pub fn needed(options: &Options) -> Variables {
    if options.get('v').or(options.get('V')).is_some() {
        return std::env::vars_os().collect();
    }
    ORIGIN.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))).collect()
}

pub fn pack(options: &Options, workdir: &Path, ours: Variables) -> Result<Vec<u8>, Failure> {
    let mut packed = Vec::new();
    let origin = ORIGIN.iter().filter_map(|name| Some((*name, ours.get(OsStr::new(name))?.as_os_str())));
    for (name, value) in origin.chain([("WORKDIR", workdir.as_os_str()), ("SYSTEM", "Linux".as_ref())]) {
        environment::push(&mut packed, [ORIGIN_PREFIX, name].concat(), value.as_bytes());
    }
    let explicit = options.get('v').map(|given| {
        named(&given.option.value, &ours).map_err(|why| given.blame(cannot_send(format!("-v: {why}"))))
    });
    let explicit = explicit.transpose()?.unwrap_or_default();
    let mut passed = if options.value('V').is_some() { ours } else { Variables::new() };
    passed.retain(|name, _| !OF_THIS_JOB.iter().any(|start| name.as_bytes().starts_with(start.as_bytes())));
    passed.extend(explicit);
    for (name, value) in passed.iter().filter(|(name, _)| !is_origin(name.as_bytes())) {
        environment::push(&mut packed, name.as_bytes(), value.as_bytes());
    }
    if packed.len() > limits::ENVIRONMENT_BYTES {
        let most = limits::ENVIRONMENT_BYTES >> 20;
        return Err(cannot_send(format!("it has {} bytes, and may have {most} MiB at most", packed.len())));
    }
    Ok(packed)
}

/// A name without a value takes the one that it has here.
fn named(list: &[u8], ours: &Variables) -> Result<Variables, String> {
    if list.contains(&0) {
        return Err("a variable cannot hold a zero byte".into());
    }
    let mut variables = Variables::new();
    for (name, value) in pairs::parse(list).map_err(|bad| bad.0)? {
        let value = match value {
            None if name.is_empty() || is_origin(&name) => continue,
            Some(value) if name.is_empty() => return Err(format!("the value {} has no name", quoted(value))),
            Some(value) => value,
            None => ours.get(OsStr::from_bytes(&name)).map(|value| value.as_bytes().to_vec()).ok_or_else(|| {
                let advice = "export it or give it a value; a value with commas needs inner quotes, as in \"A='x,y'\"";
                format!("{} is not set: {advice}", quoted(&name))
            })?,
        };
        variables.insert(OsString::from_vec(name), OsString::from_vec(value));
    }
    Ok(variables)
}

fn is_origin(name: &[u8]) -> bool {
    name.starts_with(ORIGIN_PREFIX.as_bytes())
}

fn cannot_send(why: String) -> Failure {
    Failure::new(1, "cannot send environment with the job", why)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALWAYS: &str = "PBS_O_HOME=/home/ana|PBS_O_WORKDIR=/work|PBS_O_SYSTEM=Linux|";

    fn passed(command_line: &str, script: &str) -> Result<String, Failure> {
        let ours = [
            ("HOME", "/home/ana"),
            ("J", "{\"a\": 'b,c'}\n"),
            ("PBS_ARRAY_INDEX", "3"),
            ("PBS_O_HOME", "/old"),
        ];
        let ours = ours.map(|(name, value)| (name.into(), value.into())).into();
        let packed = pack(&Options::of(command_line, script)?, Path::new("/work"), ours)?;
        Ok(String::from_utf8(packed).unwrap().replace('\0', "|").strip_prefix(ALWAYS).unwrap().to_owned())
    }

    #[test]
    fn only_what_is_named_is_passed_and_it_is_passed_intact() {
        assert_eq!(passed("", "").unwrap(), "");
        assert_eq!(passed("-v J,A=1,A='x,y',PBS_O_WORKDIR,", "").unwrap(), "A=x,y|J={\"a\": 'b,c'}\n|");
    }

    #[test]
    fn an_explicit_value_beats_the_whole_environment_and_the_outer_job_stays_behind() {
        assert_eq!(passed("-V", "#PBS -v J=given").unwrap(), "HOME=/home/ana|J=given|");
    }

    #[test]
    fn a_later_list_replaces_an_earlier_one() {
        assert_eq!(passed("", "#PBS -v UNSET\n#PBS -v B=2").unwrap(), "B=2|");
    }

    #[test]
    fn an_unset_name_is_an_error() {
        let failure = passed("", "#PBS -v UNSET").unwrap_err();
        assert_eq!((failure.status, failure.message.as_str()), (1, "cannot send environment with the job"));
        assert!(failure.advice.starts_with("job.sh, line 1: -v: \"UNSET\" is not set"), "{failure:?}");
    }

    #[test]
    fn too_large_an_environment_is_refused() {
        let failure =
            passed("", &format!("#PBS -v A={}", "x".repeat(limits::ENVIRONMENT_BYTES))).unwrap_err();
        assert!(failure.advice.ends_with("2 MiB at most"), "{failure:?}");
    }
}
