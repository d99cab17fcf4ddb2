//! The options that set a job's attributes, which `qsub` and `qalter` share.

use std::path::Path;

use bstr::ByteSlice;
use qorum_common::{
    BadValue,
    attribute::{self, Change, Key, job},
    error, split_at_byte, unquoted,
};
use qorum_proto::{Object, Setting, setting::Operation};

use crate::{
    failure::Failure,
    pairs,
    request::{self, set_on_job},
    workdir,
};

const ATTRIBUTES: &[(char, Key)] = &[
    ('A', job::ACCOUNT),
    ('e', job::ERROR_PATH),
    ('h', job::HOLDS),
    ('j', job::JOIN),
    ('k', job::KEEP_FILES),
    ('m', job::MAIL_POINTS),
    ('M', job::MAIL_USERS),
    ('N', job::NAME),
    ('o', job::OUTPUT_PATH),
    ('p', job::PRIORITY),
    ('P', job::PROJECT),
    ('r', job::RERUNNABLE),
    ('R', job::REMOVE_FILES),
    ('S', job::SHELLS),
];

/// Options of PBS and Torque that are refused, each with what to do instead.
const UNSUPPORTED: &[(char, &str)] = &[
    ('a', "a job cannot wait for a time: hold it with -h, and release it with qrls"),
    ('c', "jobs are not checkpointed: leave it out"),
    ('d', "start the script with cd \"$PBS_O_WORKDIR\", or cd to another folder"),
    ('G', "it is for Windows: use -I -X"),
    ('n', "ask for whole nodes with -l place=excl"),
    ('t', "make an array with -J, and read the index from PBS_ARRAY_INDEX"),
    ('u', "a job runs as the user who submits it: leave it out"),
];

const UNSUPPORTED_ATTRIBUTES: &[&str] = &[
    "create_resv_from_job",
    "depend",
    "group_list",
    "pwd",
    "release_nodes_on_stageout",
    "tolerate_node_failures",
    "x",
];

/// One option, or one item of the list that `-l` or `-W` takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobOption {
    pub letter: char,
    /// The item's name, in a list.
    pub name: String,
    pub value: Vec<u8>,
}

impl JobOption {
    pub fn parse(letter: char, value: Vec<u8>) -> Result<Vec<Self>, Failure> {
        if let Some((_, advice)) = UNSUPPORTED.iter().find(|(unsupported, _)| *unsupported == letter) {
            return Err(Failure::unsupported(format!("option -{letter}"), advice));
        }
        let example = match letter {
            'l' => "walltime=01:00:00",
            'W' => "block=true",
            _ => return Ok(vec![Self { letter, name: String::new(), value }]),
        };
        let item = |(name, item): pairs::Pair| {
            if letter == 'W' && UNSUPPORTED_ATTRIBUTES.iter().any(|known| known.as_bytes() == name) {
                let name = name.as_bstr();
                let advice = format!("Qorum's jobs have no attribute {name}: leave it out");
                return Err(Failure::unsupported(format!("option -W {name}"), advice));
            }
            // PBS takes a resource without a value, and then finds it unknown or its value illegal.
            if name.is_empty() || (item.is_none() && letter != 'l') {
                let advice = format!("give name=value items joined by commas, such as {example}");
                return Err(Failure::illegal_value(letter, BadValue::new(&value, "a list", &advice)));
            }
            let value = item.unwrap_or_default().trim_ascii().to_vec();
            Ok(Self { letter, name: name.to_str_lossy().into_owned(), value })
        };
        let mut items: Vec<pairs::Pair> = Vec::new();
        for pair in pairs::parse(&value).map_err(|bad| Failure::illegal_value(letter, bad))? {
            match (items.last_mut(), &pair) {
                // The commas of a list of files to stage need no quotes.
                (Some((name, Some(list))), (more, None)) if name.starts_with(b"stage") => {
                    list.extend([b",", &more[..]].concat())
                }
                _ => items.push(pair),
            }
        }
        items.into_iter().map(item).collect()
    }

    /// What the option sets, unchecked. Nothing for an option that sets no attribute.
    pub fn settings(&self, workdir: &Path) -> Vec<Setting> {
        let value = self.value.as_slice();
        match self.letter {
            'l' => vec![Setting { resource: self.name.clone(), ..set_on_job(job::RESOURCES, value) }],
            'W' => vec![request::setting(&self.name, Operation::Set, value)],
            'J' => match split_at_byte(value, b'%') {
                Some((indices, most)) => {
                    vec![set_on_job(job::INDICES, indices), set_on_job(job::MAX_RUN_SUBJOBS, most)]
                }
                None => vec![set_on_job(job::INDICES, value)],
            },
            letter => {
                let Some((_, key)) = ATTRIBUTES.iter().find(|(known, _)| *known == letter) else {
                    return Vec::new();
                };
                let is_path =
                    attribute::by_key(Object::Job, *key).is_some_and(|it| it.kind == attribute::Kind::Path);
                match is_path && !value.is_empty() {
                    true => vec![set_on_job(*key, &workdir::output_path(workdir, value))],
                    false => vec![set_on_job(*key, value)],
                }
            }
        }
    }

    /// `-q` or `-l mem`.
    pub fn label(&self) -> String {
        format!("-{} {}", self.letter, unquoted(&self.name)).trim_end().to_owned()
    }

    /// The server checks too, but only here is it known which option is at fault.
    pub fn check(&self, setting: &Setting) -> Result<Change, Failure> {
        if matches!(self.letter, 'o' | 'e') {
            workdir::check_host(&self.value).map_err(|bad| Failure::illegal_value(self.letter, bad))?;
        }
        Change::check(Object::Job, setting).map_err(|refusal| match self.letter {
            letter if letter == 'l' || refusal.code != error::ILLEGAL_VALUE.code => {
                Failure::from(refusal).at(self.label())
            }
            letter => Failure::illegal_value(letter, refusal.advice),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(letter: char, value: &str) -> Result<Vec<String>, Failure> {
        let mut changes = Vec::new();
        for option in JobOption::parse(letter, value.into())? {
            for setting in option.settings(Path::new("/no/work")) {
                let change = option.check(&setting)?;
                changes.push(format!("{}={}", change.name(), change.value.as_bstr()));
            }
        }
        Ok(changes)
    }

    #[test]
    fn options_become_settings() {
        let resources = ["Resource_List.select=2:ncpus=4", "Resource_List.walltime=00:01:30"];
        assert_eq!(checked('l', "select=2:ncpus=4, walltime=90").unwrap(), resources);
        assert_eq!(checked('J', "1-6%2").unwrap(), ["array_indices_submitted=1-6", "max_run_subjobs=2"]);
        assert_eq!(checked('o', "out").unwrap(), ["Output_Path=/no/work/out"]);
        assert_eq!(checked('r', "n").unwrap(), ["Rerunable=False"]);
        assert_eq!(
            checked('W', "stagein=a@h:b,c@h:d,umask=22").unwrap(),
            ["stagein=a@h:b,c@h:d", "umask=22"]
        );
        assert_eq!(checked('W', "block=true").unwrap(), ["block=True"]);
    }

    #[test]
    fn mistakes_get_the_error_of_pbs_and_name_the_option() {
        for (letter, value, status, message) in [
            ('j', "both", 2, "illegal -j value"),
            ('j', "o", 2, "illegal -j value"),
            ('o', "", 2, "illegal -o value"),
            ('e', "12:30.log", 2, "illegal -e value"),
            ('J', "1-4%many", 2, "illegal -J value"),
            ('W', "block=maybe", 2, "illegal -W value"),
            ('W', "block", 2, "illegal -W value"),
            ('l', "mem=1gb,", 2, "illegal -l value"),
            ('W', "colour=red", 154, "Undefined attribute "),
            ('l', "mem=2xb", 166, "Illegal attribute or resource value Resource_List.mem"),
            ('l', "select=1:nosuch=1", 187, "Unknown resource: nosuch"),
        ] {
            let failure = checked(letter, value).unwrap_err();
            assert_eq!((failure.status, failure.message.as_str()), (status, message));
            assert!(failure.advice.starts_with(&format!("-{letter}")), "{failure:?}");
        }
    }

    #[test]
    fn what_is_missing_is_refused_by_name() {
        assert_eq!(checked('t', "1-4").unwrap_err().message, "option -t is not supported");
        assert_eq!(
            checked('W', "depend=afterok:1,afterany:2").unwrap_err().message,
            "option -W depend is not supported"
        );
    }
}
