//! `qsub`.

mod block;
mod directives;
mod environment;
mod interactive;
mod options;
mod script;

use std::{env, ffi::OsString, os::unix::ffi::OsStringExt, path::Path};

use bstr::ByteSlice;
use qorum_common::{attribute::job, error, limits};
use qorum_proto::{Program, Setting, Submit, request::Body};

use super::checkjob;
use crate::{
    arguments::Arguments,
    call::x11::Forwarding,
    console::{Console, Manual},
    failure::Failure,
    output::table,
    request::set_on_job,
    workdir,
};
use options::Options;
use script::Script;

pub const MANUAL: Manual = Manual {
    name: "qsub",
    summary: "Submit a job",
    usage: "qsub [-a time] [-A account] [-c checkpoint] [-C prefix] [-d folder] [-e path] [-h] [-I [-X]]
            [-j oe|eo|n] [-J range[%N]] [-k keep] [-l resource_list] [-m mail_points] [-M addresses]
            [-n] [-N name] [-o path] [-p priority] [-P project] [-q destination] [-r y|n] [-R remove]
            [-S shells] [-t range[%N]] [-u user] [-v variables] [-V] [-W name=value] [-z] [--test-only [--json]]
            [script | - | -- command [argument...]]",
    help: "\
Without a script or a command, the script is read from standard input. Lines that start with #PBS,
before the script's first command, give options too; the command line overrides them.
  -N NAME        the job's name
  -q QUEUE       its queue
  -l LIST        resources: select=2:ncpus=4:mem=8gb:ngpus=1:scratch_local=10gb, place, walltime=01:30:00
                 or as in Torque: nodes=2:ppn=4:gpus=1, procs, mem, pmem, feature
  -n             have its nodes to itself
  -d FOLDER      start there, and not at home
  -o, -e PATH    the file or folder for standard output, or standard error
  -j oe|eo       both streams to the output file, or to the error file
  -k o|e|oe[d]   write those streams as the job runs: to your home folder, or with d to their paths
  -R o|e|oe      drop those streams if the job succeeds
  -I             run a shell, or the command, on this terminal; -X forwards X11 too
  -J RANGE       an array: 1-100, 2-20:2 or 3,18,40; with %N, at most N subjobs run at once
  -t RANGE       the same, as in Torque
  -v LIST, -V    pass variables (NAME or NAME=value), or the whole environment
  -S SHELL       the shell that runs the script
  -h             hold the job until qrls
  -a TIME        start no sooner than [[[[CC]YY]MM]DD]hhmm[.SS]
  -W depend=afterok:ID[:ID...]  wait for other jobs; also after, afternotok, afterany, before..., on, runone
  -W block=true  wait for the job, and exit with its status
  -W stagein=LOCAL@HOST:PATH, -W stageout=LOCAL@HOST:PATH  copy files before it starts, or after it ends
  -W sandbox=PRIVATE, -W umask=022  start it in a folder of its own; let others read its files
  -r y|n         whether it is queued again if its node loses it
  -m abej|n      mail when it is aborted, begins or ends, and for subjobs too; -M says to whom
  -p NUMBER      from -1024 to 1023: your jobs with a higher one take their turn first
  -W group_list=GROUP  run with another of your groups
  -A, -P NAME    its account and its project, which a site may rank or limit; so too -W qos=NAME
  -c, -u         a checkpoint setting and your own name, which are only recorded
  -C PREFIX      another mark for directives
  -z             do not print the job's id
  --test-only    say when it would start, and why, without submitting it

Examples:
  qsub -l select=1:ncpus=4:mem=8gb -l walltime=02:00:00 job.sh
  qsub -J 1-100%10 -j oe -o logs/ sweep.sh
  qsub -W depend=afterok:12 -m e next.sh
  qsub -W block=true -- /bin/hostname
  qsub -I -l select=1:ncpus=2:mem=4gb
",
};

/// How much of the command line is recorded in `Submit_arguments`.
const RECORDED_BYTES: usize = 64 << 10;

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let recorded = words.join(" ".as_ref()).into_vec();
    let arguments = Arguments::parse_with_long(words, options::LETTERS, &["test-only", "json"])?;
    let (is_trial, as_json) = (arguments.has_long("test-only"), arguments.has_long("json"));
    if as_json && !is_trial {
        return Err(Failure::usage("", "--json goes with --test-only"));
    }
    let Arguments { options, operands, after_dashes, .. } = arguments;
    let mut options = Options::from_command_line(options)?;
    let (program, default_name) = program(&operands, after_dashes, &mut options)?;
    let mut settings = Vec::from_iter(default_name.map(|name| set_on_job(job::NAME, name.as_bytes())));
    settings.extend(
        (!recorded.is_empty())
            .then(|| set_on_job(job::SUBMIT_ARGUMENTS, table::start(&recorded, RECORDED_BYTES))),
    );
    let mut plain = Submit { settings, program: Some(program), ..Submit::default() };

    // Most sites have no defaults, so it is quicker to be told of them than to ask.
    let (id, blocks, x11) = loop {
        let (submit, blocks, x11) = submission(plain.clone(), &options)?;
        let mut reply =
            console.connection.ask(if is_trial { Body::Trial(submit) } else { Body::Submit(submit) })?;
        match reply.refusals.pop() {
            None if is_trial => {
                checkjob::show(&mut console.out, &reply.findings.unwrap_or_default(), as_json);
                return Ok(());
            }
            None => break (reply.job, blocks, x11),
            Some(refusal) if refusal.code == error::LACKS_DEFAULTS.code => {
                options.add_defaults(&refusal.advice)?;
                plain.defaults = refusal.advice;
            }
            Some(refusal) => return Err(options.blame(refusal.into())),
        }
    };
    if options.is_interactive() {
        return interactive::attend(console, &id, x11);
    }
    if options.value('z').is_none() {
        console.out.line(&id);
    }
    if blocks { block::wait(console, id) } else { Ok(()) }
}

/// With whether to wait for the job, and where its X clients go.
fn submission(mut submit: Submit, options: &Options) -> Result<(Submit, bool, Option<Forwarding>), Failure> {
    let workdir = workdir::current()?;
    let (chosen, blocks) = options.settings(&workdir)?;
    if options.is_interactive() {
        // Only its directives count.
        submit.program.iter_mut().for_each(|program| program.script.clear());
    } else if options.get('X').is_some() {
        return Err(Failure::usage("X11 forwarding possible only for interactive jobs", "add -I"));
    }
    let x11 = options.get('X').map(|_| Forwarding::from_environment()).transpose()?;
    submit.settings.extend(chosen);
    check_size(&submit.settings)?;
    submit.destination = options.value('q').unwrap_or_default().to_str_lossy().into_owned();
    submit.environment = environment::pack(options, &workdir, environment::needed(options))?.into();
    submit.workdir = workdir.into_os_string().into_vec().into();
    Ok((submit, blocks, x11))
}

/// Whether `qsub` could use this as `default_qsub_arguments`.
pub fn check_defaults(text: &str) -> Result<(), Failure> {
    let mut options = Options::default();
    options.add_defaults(text)?;
    options.settings(Path::new("/")).map(drop)
}

/// What the job runs, and the name that its script gives it. The script's directives are added to the options.
fn program(
    operands: &[OsString],
    command: Option<Vec<OsString>>,
    options: &mut Options,
) -> Result<(Program, Option<String>), Failure> {
    let script = match (operands, command) {
        ([], Some(command)) if !command.is_empty() => {
            let arguments = command.into_iter().map(|word| word.into_vec().into()).collect();
            return Ok((Program { arguments, ..Program::default() }, None));
        }
        ([], None) if options.is_interactive() => return Ok((Program::default(), None)),
        ([], None) => Script::from_stdin()?,
        ([dash], None) if dash == "-" => Script::from_stdin()?,
        ([file], None) => Script::from_file(Path::new(file))?,
        _ => {
            let advice =
                "give one script, or -- and a command; a script takes no arguments, so pass values with -v";
            return Err(Failure::usage("", advice));
        }
    };
    let prefix =
        options.value('C').map(Vec::from).or_else(|| env::var_os("PBS_DPREFIX").map(OsString::into_vec));
    options.add_directives(&script, prefix.as_deref().unwrap_or(b"#PBS"))?;
    let name = script.job_name();
    Ok((Program { script: script.text.into(), ..Program::default() }, name))
}

fn check_size(settings: &[Setting]) -> Result<(), Failure> {
    let bytes: usize = settings.iter().map(|setting| setting.value.len()).sum();
    if settings.len() <= limits::SETTINGS && bytes <= limits::SETTINGS_BYTES {
        return Ok(());
    }
    let (count, mib) = (limits::SETTINGS, limits::SETTINGS_BYTES >> 20);
    Err(Failure::new(2, "the options are too large", format!("give at most {count}, of {mib} MiB in all")))
}
