//! Reads the jobs of Standard Workload Format logs and of PBS accounting files.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use bstr::ByteSlice;
use flate2::bufread::MultiGzDecoder;
use qorum_common::{
    attribute::Kind,
    catalogue::Catalogue,
    from_one_word, quoted,
    resource::{self, Resource, Role},
};
use qorum_proto::Setting;
use qorum_scheduler::replay::Past;

use super::cluster::setting;

/// Far beyond any date, and safe to add to.
const LARGEST: f64 = 1e12;

pub struct Trace<'a> {
    /// In order of submission.
    pub jobs: Vec<Past>,
    /// How many could not be replayed, for each reason.
    pub skipped: BTreeMap<&'static str, u64>,
    /// Jobs ask only for processors.
    is_pool: bool,
    catalogue: &'a Catalogue,
}

fn resource(name: &str, value: &str) -> Setting {
    Setting { resource: name.into(), ..setting("Resource_List", value) }
}

impl<'a> Trace<'a> {
    pub fn read(paths: &[PathBuf], is_pool: bool, catalogue: &'a Catalogue) -> Result<Self> {
        let mut trace = Self { jobs: Vec::new(), skipped: BTreeMap::new(), is_pool, catalogue };
        for path in paths {
            let mut files = vec![path.clone()];
            if path.is_dir() {
                let entries =
                    fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
                let is_day = |file: &PathBuf| {
                    file.file_name().is_some_and(|name| name.as_encoded_bytes()[0].is_ascii_digit())
                };
                files = entries.flatten().map(|entry| entry.path()).filter(is_day).collect();
                files.sort();
            }
            for file in files {
                trace.add_file(&file).with_context(|| format!("cannot read {}", file.display()))?;
            }
        }
        trace.jobs.sort_by_key(|job| job.submit);
        Ok(trace)
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let mut file = BufReader::new(File::open(path)?);
        let input: Box<dyn BufRead> = match file.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(BufReader::new(MultiGzDecoder::new(file))),
            _ => Box::new(file),
        };
        for (line, number) in input.split(b'\n').zip(1..) {
            let line = line?;
            // A lone CR ends a line too, or a first comment would hide all the rest.
            for line in line.to_str_lossy().split('\r').map(|line| line.trim_start_matches('\u{feff}').trim())
            {
                let added = match line.splitn(4, ';').collect::<Vec<_>>()[..] {
                    ["", ..] => Ok(()),
                    [date, letter, id, fields] if date.contains('/') => self.add_record(letter, id, fields),
                    // The end of an accounting file that is being written.
                    [date, ..] if date.get(2..3) == Some("/") => Ok(()),
                    _ => self.add_swf(line),
                };
                added.with_context(|| format!("line {number}"))?;
            }
        }
        Ok(())
    }

    fn skip(&mut self, why: &'static str) -> Result<()> {
        *self.skipped.entry(why).or_default() += 1;
        Ok(())
    }

    fn add_swf(&mut self, line: &str) -> Result<()> {
        let words: Vec<&str> = line.split_whitespace().collect();
        ensure!(
            words.len() >= 18,
            "{} is neither a job of 18 fields nor a line of PBS accounting",
            quoted(line)
        );
        let field = |number: usize| {
            let value = words[number - 1].parse::<f64>().ok().filter(|value| value.abs() <= LARGEST);
            value.map(|value| value.round() as i64).ok_or_else(|| {
                anyhow!("field {number}, {}, is not a usable number", quoted(words[number - 1]))
            })
        };
        let (submit, run, walltime) = (field(2)?, field(4)?, field(9)?);
        let procs = [field(8)?, field(5)?].into_iter().find(|procs| *procs > 0);
        match procs {
            _ if run <= 0 => self.skip("with no run time"),
            _ if walltime <= 0 => self.skip("with no requested time"),
            _ if submit < 0 => self.skip("with no submit time"),
            None => self.skip("with no processors"),
            Some(procs) => {
                let select =
                    if self.is_pool { format!("1:ncpus={procs}") } else { format!("{procs}:ncpus=1") };
                self.jobs.push(Past {
                    id: field(1)?.to_string(),
                    submit,
                    run: run.min(walltime) as u64,
                    procs: procs as u64,
                    user: words[11].into(),
                    group: words[12].into(),
                    queue: format!("q{}", words[14]),
                    settings: vec![
                        resource(resource::SELECT, &select),
                        resource(resource::WALLTIME, &walltime.to_string()),
                    ],
                });
                Ok(())
            }
        }
    }

    /// A job counts as submitted when it became free to run, since holds and dependencies are not replayed.
    fn add_record(&mut self, letter: &str, id: &str, fields: &str) -> Result<()> {
        let fields: BTreeMap<&str, String> = fields
            .split(' ')
            .filter_map(|word| word.split_once('='))
            .map(|(name, value)| (name, from_one_word(value.trim_matches('"').as_bytes())))
            .collect();
        // An array's own record has no nodes, and is no run.
        let Some(hosts) = fields.get("exec_host").filter(|_| letter == "E") else { return Ok(()) };
        // It goes into a spreadsheet.
        ensure!(id.starts_with(|first: char| first.is_ascii_digit()), "{} is not a job id", quoted(id));
        let text = |name: &str| fields.get(name).cloned().unwrap_or_default();
        let number = |name, kind: Kind| {
            kind.number(text(name).as_bytes()).filter(|it| (1..=LARGEST as i64).contains(it))
        };
        let Some(submit) = ["etime", "qtime", "ctime"].into_iter().find_map(|name| number(name, Kind::Time))
        else {
            return self.skip("with no submit time");
        };
        let lasted =
            || Some(number("end", Kind::Time)? - number("start", Kind::Time)?).filter(|run| *run > 0);
        let Some(run) = number("resources_used.walltime", Kind::Duration).or_else(lasted) else {
            return self.skip("with no run time");
        };
        let counted = ["Resource_List.ncpus", "total_execution_slots"]
            .into_iter()
            .find_map(|name| number(name, Kind::Count));
        let procs = counted.map_or(hosts.split('+').count() as u64, i64::unsigned_abs);
        let asked = fields.iter().filter_map(|(name, value)| {
            Some((self.catalogue.find(name.strip_prefix("Resource_List.")?)?, value))
        });
        let has_select = fields.contains_key("Resource_List.select");
        let is_replayed = |it: &Resource| match it.role {
            Role::Pooled => true,
            _ if it.name == resource::WALLTIME => true,
            _ if self.is_pool => false,
            Role::JobWide => has_select && it.name == resource::PLACE,
            Role::Shape => !has_select || it.name == resource::SELECT,
            _ => !has_select && it.is_in_chunks(),
        };
        let mut settings: Vec<_> =
            asked.filter(|(it, _)| is_replayed(it)).map(|(it, value)| resource(&it.name, value)).collect();
        settings.extend(self.is_pool.then(|| resource(resource::NCPUS, &procs.to_string())));
        let labels = [("project", "project"), ("account", "Account_Name")];
        settings.extend(
            labels.into_iter().filter_map(|(name, attribute)| Some(setting(attribute, fields.get(name)?))),
        );
        let run =
            number("Resource_List.walltime", Kind::Duration).map_or(run, |walltime| run.min(walltime)) as u64;
        let [user, group, queue] = ["user", "group", "queue"].map(text);
        self.jobs.push(Past { id: id.into(), submit, run, procs, user, group, queue, settings });
        Ok(())
    }
}
