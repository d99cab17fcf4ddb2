//! A job's options, from the command line and from its script, and which of them count.
//!
//! The command line beats the directives, one option or resource at a time. Otherwise the last value
//! counts, except that among directives the first value of a resource does. Only what counts is checked.

use std::{collections::BTreeMap, path::Path};

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Kind, job},
    error, quoted, resource,
};
use qorum_proto::Setting;

use super::{
    directives::{self, Directive},
    script::Script,
};
use crate::{arguments::Arguments, failure::Failure, job_options::JobOption};

/// `-f` keeps PBS's `qsub` from leaving a daemon behind, which ours never does.
pub const LETTERS: &str = "a:A:c:C:d:e:fGhIj:J:k:l:m:M:nN:o:p:P:q:r:R:S:t:u:v:VW:Xz";

const DIRECTIVE_STATUS: u8 = 1;

pub struct Given {
    pub option: JobOption,
    /// Its line of the script, or None for the command line.
    place: Option<String>,
}

impl Given {
    pub fn blame(&self, failure: Failure) -> Failure {
        match &self.place {
            Some(place) => failure.at(place),
            None => failure,
        }
    }
}

/// By letter, and within a list by name.
#[derive(Default)]
pub struct Options(BTreeMap<(char, String), Given>);

impl Options {
    pub fn from_command_line(given: Vec<(char, Vec<u8>)>) -> Result<Self, Failure> {
        let mut options = Self::default();
        options.add(given, None)?;
        Ok(options)
    }

    pub fn add_directives(&mut self, script: &Script, prefix: &[u8]) -> Result<(), Failure> {
        for directive in directives::find(&script.text, prefix) {
            let place = script.place(directive.line);
            let added = options_of(&directive).and_then(|given| self.add(given, Some(&place)));
            added.map_err(|failure| failure.with_status(DIRECTIVE_STATUS).at(&place))?;
        }
        Ok(())
    }

    /// The server's `default_qsub_arguments`, which count only where nothing else is said.
    pub fn add_defaults(&mut self, text: &str) -> Result<(), Failure> {
        let (mut defaults, place) = (Self::default(), "the server's default_qsub_arguments");
        let given = options_of(&Directive { line: 0, text: text.into() });
        given.and_then(|given| defaults.add(given, Some(place))).map_err(|failure| failure.at(place))?;
        defaults.0.append(&mut self.0);
        self.0 = defaults.0;
        Ok(())
    }

    fn add(&mut self, given: Vec<(char, Vec<u8>)>, place: Option<&str>) -> Result<(), Failure> {
        for (letter, value) in given {
            let (letter, value) = match letter {
                'h' => (letter, b"u".to_vec()),
                'I' => ('W', b"interactive=true".to_vec()),
                _ => (letter, value),
            };
            for option in JobOption::parse(letter, value)? {
                // Torque's `-t` is `-J`.
                let letter = if option.letter == 't' { 'J' } else { option.letter };
                let key = (letter, option.name.to_ascii_lowercase());
                let yields_to =
                    |earlier: &Given| place.is_some() && (earlier.place.is_none() || letter == 'l');
                if !self.0.get(&key).is_some_and(yields_to) {
                    self.0.insert(key, Given { option, place: place.map(str::to_owned) });
                }
            }
        }
        Ok(())
    }

    pub fn get(&self, letter: char) -> Option<&Given> {
        self.0.get(&(letter, String::new()))
    }

    pub fn value(&self, letter: char) -> Option<&[u8]> {
        self.get(letter).map(|given| given.option.value.as_slice())
    }

    pub fn is_interactive(&self) -> bool {
        let given = self.0.get(&('W', "interactive".into()));
        given.is_some_and(|given| {
            Kind::Boolean.canonical(&given.option.value).is_ok_and(|value| value == b"True")
        })
    }

    /// Adds the option that the server's refusal is about, and its line of the script.
    pub fn blame(&self, refusal: Failure) -> Failure {
        let is = |error: error::PbsError| refusal.message == error.text;
        let named = |letter, name: &str| self.0.get(&(letter, name.to_ascii_lowercase()));
        let chunks = || {
            [resource::SELECT, resource::NODES, resource::PROCS].into_iter().find_map(|name| named('l', name))
        };
        let culprit = if is(error::UNKNOWN_QUEUE) || is(error::QUEUE_DISABLED) {
            self.get('q')
        } else if is(error::ARRAY_TOO_LARGE) {
            self.get('J')
        } else if is(error::PLACE_WITHOUT_SELECT) {
            named('l', resource::PLACE)
        } else if is(error::EXCEEDS_LIMITS) {
            let excessive = refusal.advice.split(' ').find_map(|word| named('l', word.split_once('=')?.0));
            excessive.or_else(chunks)
        } else if refusal.message.starts_with(error::UNKNOWN_JOB.text) || is(error::BAD_DEPENDENCY) {
            named('W', "depend")
        } else {
            let name = refusal.message.rsplit([' ', '.']).next().unwrap_or_default();
            let holds_it =
                |given: &&Given| given.option.letter == 'l' && given.option.value.contains_str(name);
            let is_resource = refusal.message.contains(": ") || refusal.message.contains("select.");
            named('l', name)
                .or(named('W', name))
                .or_else(|| self.0.values().filter(|_| is_resource).find(holds_it))
        };
        match culprit {
            Some(given) => given.blame(refusal.at(given.option.label())),
            None => refusal,
        }
    }

    /// The checked settings, and whether they ask `qsub` to wait for the job.
    pub fn settings(&self, workdir: &Path) -> Result<(Vec<Setting>, bool), Failure> {
        // Two options may set one attribute, and the server takes the later.
        let mut in_order: Vec<&Given> = self.0.values().collect();
        in_order.sort_by_key(|given| given.place.is_none());
        let (mut settings, mut blocks) = (Vec::new(), false);
        for given in in_order {
            for mut setting in given.option.settings(workdir) {
                if matches!(given.option.letter, 'o' | 'e')
                    && self.get('J').is_some_and(|it| it.option.letter == 't')
                {
                    setting.value = with_torque_index(&setting.value).into();
                }
                let change = given.option.check(&setting).map_err(|failure| given.blame(failure))?;
                blocks |= change.attribute.key == job::BLOCK && change.value == b"True";
                settings.push(setting);
            }
        }
        Ok((settings, blocks))
    }
}

/// Torque keeps the files of subjobs apart by a suffix, where PBS would let them overwrite each other.
fn with_torque_index(path: &[u8]) -> Vec<u8> {
    let differs = ["^array_index^", "PBS_JOBID", "PBS_ARRAY"].iter().any(|mark| path.contains_str(mark));
    let stays = differs || path.is_empty() || path.ends_with(b"/") || path.ends_with(b"/dev/null");
    [path, if stays { b"" } else { b"-^array_index^" }].concat()
}

fn options_of(directive: &Directive) -> Result<Vec<(char, Vec<u8>)>, Failure> {
    let malformed = |advice: &str| {
        Failure::new(
            DIRECTIVE_STATUS,
            format!("directive error: {}", directive.text.trim_ascii().as_bstr()),
            advice,
        )
    };
    let words = directive.words().ok_or_else(|| malformed("a quote is not closed"))?;
    let mut arguments = Arguments::parse(words, LETTERS)?;
    match arguments.take_names().first() {
        None => Ok(arguments.options),
        Some(word) if word.contains('=') && arguments.options.is_empty() => {
            Err(malformed(&format!("{} needs an option before it, such as -l for a resource", quoted(word))))
        }
        Some(word) => Err(malformed(&format!(
            "{} is not an option: start options with -, and quote a value that has spaces",
            quoted(word)
        ))),
    }
}

#[cfg(test)]
impl Options {
    pub fn of(command_line: &str, script: &str) -> Result<Self, Failure> {
        let mut options = Self::from_command_line(
            Arguments::parse(crate::arguments::words(command_line), LETTERS)?.options,
        )?;
        options.add_directives(&Script { text: script.into(), file: Some(Path::new("job.sh")) }, b"#PBS")?;
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(command_line: &str, script: &str) -> Result<String, Failure> {
        let (settings, _) = Options::of(command_line, script)?.settings(Path::new("/no/work"))?;
        let show = |it: &Setting| {
            format!(
                "{}={}",
                if it.resource.is_empty() { &it.attribute } else { &it.resource },
                it.value.as_bstr()
            )
        };
        Ok(settings.iter().map(show).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn the_command_line_beats_directives_one_resource_at_a_time() {
        let script = "#PBS -N inside -l mem=1gb,walltime=never\n";
        let expected = "mem=1gb Job_Name=outside Hold_Types=u walltime=60";
        assert_eq!(settings("-N outside -h -l walltime=60", script).unwrap(), expected);
    }

    #[test]
    fn among_directives_the_first_resource_and_the_last_option_count() {
        let script = "#PBS -N first -l mem=1gb\n#PBS -N second -l MEM=2gb\n";
        assert_eq!(settings("", script).unwrap(), "Job_Name=second mem=1gb");
        assert_eq!(settings("-l mem=1gb -l mem=2gb", "").unwrap(), "mem=2gb");
    }

    #[test]
    fn the_command_line_can_switch_blocking_off() {
        let blocks =
            |line| Options::of(line, "#PBS -W block=true").unwrap().settings(Path::new("/")).unwrap().1;
        assert!(blocks(""));
        assert!(!blocks("-W block=false"));
    }

    #[test]
    fn a_bad_directive_is_named_by_its_line() {
        for (directive, status, message) in [
            ("mem=2000MB", 1, "directive error: mem=2000MB"),
            ("-N two words", 1, "directive error: -N two words"),
            ("-A 'open", 1, "directive error: -A 'open"),
            ("-Z", 1, "invalid option -- 'Z'"),
            ("-G", 1, "option -G is not supported"),
            ("-j both", 2, "illegal -j value"),
            ("-l walltime=soon", 166, "Illegal attribute or resource value Resource_List.walltime"),
        ] {
            let failure = settings("", &format!("#!/bin/sh\n\n#PBS {directive}\n")).unwrap_err();
            assert_eq!((failure.status, failure.message.as_str()), (status, message));
            assert!(failure.advice.starts_with("job.sh, line 3: "), "{failure:?}");
        }
    }
}
