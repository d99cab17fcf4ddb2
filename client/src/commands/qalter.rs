//! `qalter`.

use std::ffi::OsString;

use qorum_proto::{
    job_action::{Alter, Kind},
    setting::Operation,
};

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
    job_options::JobOption,
    workdir,
};

pub const MANUAL: Manual = Manual {
    name: "qalter",
    summary: "Change the attributes of jobs",
    usage: "qalter [-a time] [-A account] [-c checkpoint] [-e path] [-h hold_list] [-j oe|eo|n] [-k keep]
              [-l resource_list] [-m mail_points] [-M addresses] [-N name] [-o path] [-p priority]
              [-P project] [-r y|n] [-R remove] [-S shells] [-u user] [-W name=value] job_identifier... | -",
    help: "\
The options are those of qsub. Of a running job's resources, only walltime can change.
An empty value for -A, -l, -M, -P, -S or -W unsets it, as in -l walltime=
  -h HOLDS       replace the holds: any of u, o and s, or n for none
  -W NAME=VALUE  set an attribute by its name
  -              read job ids from standard input

Examples:
  qalter -l walltime=02:00:00 12
  qalter -N retry -l select=2:ncpus=4 12 13
  qalter -W max_run_subjobs=10 '14[]'
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "a:A:c:e:h:j:k:l:m:M:N:o:p:P:r:R:S:u:W:")?;
    let ids = arguments.take_names();
    let has_path = arguments.has('o') || arguments.has('e');
    let workdir = has_path.then(workdir::current).transpose()?.unwrap_or_default();
    let mut settings = Vec::new();
    for (letter, value) in arguments.options {
        for option in JobOption::parse(letter, value)? {
            for mut setting in option.settings(&workdir) {
                if setting.value.is_empty() && "AlMPSW".contains(letter) {
                    setting.set_operation(Operation::Unset);
                }
                // PBS's errors for resources and attributes name each job, so those are left to the server.
                if !matches!(letter, 'l' | 'W') {
                    option.check(&setting)?;
                }
                settings.push(setting);
            }
        }
    }
    change_jobs::run(console, ids, Kind::Alter(Alter { settings }))
}
