//! The options that set a job's attributes, which `qsub` and `qalter` share.

use std::path::Path;

use bstr::ByteSlice;
use qorum_common::{
    BadValue,
    attribute::{Change, Key, job},
    catalogue::Catalogue,
    error, quoted, split_at_byte, unquoted,
};
use qorum_proto::{Object, Setting, setting::Operation};

use crate::{
    date,
    failure::Failure,
    pairs,
    request::{self, set_on_job},
    workdir,
};

const ATTRIBUTES: &[(char, Key)] = &[
    ('a', job::EXECUTION_TIME),
    ('A', job::ACCOUNT),
    ('c', job::CHECKPOINT),
    ('d', job::START_FOLDER),
    ('e', job::ERROR_PATH),
    ('h', job::HOLDS),
    ('j', job::JOIN),
    ('k', job::KEEP_FILES),
    ('m', job::MAIL_POINTS),
    ('M', job::MAIL_USERS),
    ('n', job::NODE_EXCLUSIVE),
    ('N', job::NAME),
    ('o', job::OUTPUT_PATH),
    ('p', job::PRIORITY),
    ('P', job::PROJECT),
    ('r', job::RERUNNABLE),
    ('R', job::REMOVE_FILES),
    ('S', job::SHELLS),
    ('u', job::USER_LIST),
];

const UNSUPPORTED_ATTRIBUTES: &[&str] =
    &["create_resv_from_job", "pwd", "release_nodes_on_stageout", "tolerate_node_failures"];
/// Their values are lists, whose commas need no quotes.
const LISTS: [&[u8]; 4] = [b"stagein", b"stageout", b"depend", b"group_list"];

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
        let plain = |letter, value| Ok(vec![Self { letter, name: String::new(), value }]);
        let example = match letter {
            'l' => "walltime=01:00:00",
            'W' => "block=true",
            'G' => return Err(Failure::unsupported("option -G", "it is for Windows: use -I -X")),
            'n' => return plain(letter, b"True".into()),
            'a' => {
                let time =
                    date::coming(&value, &date::now()).map_err(|bad| Failure::illegal_value(letter, bad))?;
                return plain(letter, time.to_string().into());
            }
            _ => return plain(letter, value),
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
            match (letter, name.to_ascii_lowercase().as_slice()) {
                ('W', b"x") => moab_extension(&value),
                ('l', b"naccesspolicy") => moab_extension(&[&name[..], b":", &value].concat()),
                _ => Ok(Self { letter, name: name.to_str_lossy().into_owned(), value }),
            }
        };
        let mut items: Vec<pairs::Pair> = Vec::new();
        for pair in pairs::parse(&value).map_err(|bad| Failure::illegal_value(letter, bad))? {
            match (items.last_mut(), &pair) {
                (Some((name, Some(list))), (more, None)) if letter == 'W' && LISTS.contains(&&name[..]) => {
                    list.extend([b",", &more[..]].concat())
                }
                (_, (name, Some(chunks))) if name == b"select" && chunks.contains_str(":place=") => {
                    let (select, place) = chunks.split_once_str(":place=").expect("it is there");
                    items
                        .extend([(name.clone(), Some(select.into())), (b"place".into(), Some(place.into()))]);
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
            'J' | 't' => match split_at_byte(value, b'%') {
                Some((indices, most)) => {
                    vec![set_on_job(job::INDICES, indices), set_on_job(job::MAX_RUN_SUBJOBS, most)]
                }
                None => vec![set_on_job(job::INDICES, value)],
            },
            letter => {
                let Some((_, key)) = ATTRIBUTES.iter().find(|(known, _)| *known == letter) else {
                    return Vec::new();
                };
                match letter {
                    'o' | 'e' if !value.is_empty() => {
                        vec![set_on_job(*key, &workdir::output_path(workdir, value))]
                    }
                    'd' => vec![set_on_job(*key, &workdir::folder(workdir, value))],
                    _ => vec![set_on_job(*key, value)],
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
        Change::check(Object::Job, setting, &Catalogue::OPEN).map_err(|refusal| match self.letter {
            letter if letter == 'l' || refusal.code != error::ILLEGAL_VALUE.code => {
                Failure::from(refusal).at(self.label())
            }
            letter => Failure::illegal_value(letter, refusal.advice),
        })
    }
}

/// Of Moab's `-W x=NAME:VALUE`, only the one that asks for whole nodes has a meaning here.
fn moab_extension(extension: &[u8]) -> Result<JobOption, Failure> {
    let exclusive = match extension.to_ascii_lowercase().replace("=", ":").as_slice() {
        b"naccesspolicy:singlejob" => "True",
        b"naccesspolicy:shared" => "False",
        _ => {
            let advice =
                "of Moab's extensions there are only NACCESSPOLICY:SINGLEJOB and NACCESSPOLICY:SHARED";
            return Err(Failure::unsupported(format!("the extension {}", quoted(extension)), advice));
        }
    };
    Ok(JobOption { letter: 'n', name: String::new(), value: exclusive.into() })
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
        assert_eq!(checked('W', "depend=afterok:1,afterany:2").unwrap(), ["depend=afterok:1,afterany:2"]);
        assert_eq!(checked('W', "x=NACCESSPOLICY:SINGLEJOB").unwrap(), ["node_exclusive=True"]);
        let placed = ["Resource_List.select=102", "Resource_List.place=group=cluster"];
        assert_eq!(checked('l', "select=102:place=group=cluster").unwrap(), placed);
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
            ('a', "tomorrow", 2, "illegal -a value"),
            ('W', "depend=whenever:1", 2, "illegal -W value"),
        ] {
            let failure = checked(letter, value).unwrap_err();
            assert_eq!((failure.status, failure.message.as_str()), (status, message));
            assert!(failure.advice.starts_with(&format!("-{letter}")), "{failure:?}");
        }
    }

    #[test]
    fn what_is_missing_is_refused_by_name() {
        assert_eq!(checked('G', "").unwrap_err().message, "option -G is not supported");
        assert_eq!(checked('W', "pwd=x").unwrap_err().message, "option -W pwd is not supported");
        assert_eq!(
            checked('W', "x=ADVRES:r1").unwrap_err().message,
            "the extension \"ADVRES:r1\" is not supported"
        );
    }
}
