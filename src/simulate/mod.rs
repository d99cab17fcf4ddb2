//! `qorum simulate`.

mod cluster;
mod page;
mod summary;
mod trace;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use qorum_scheduler::replay::{Fate, Past};

use summary::Summary;
use trace::Trace;

#[derive(Args)]
pub struct Options {
    /// Logs in the Standard Workload Format, or PBS accounting files or their folder, gzipped or not
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Run the jobs on one pool of so many processors
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "nodes")]
    procs: Option<u32>,
    /// Or on these nodes: lines such as `n1 ncpus=16 mem=64gb`, or what `pbsnodes -a` prints
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Set the cluster up with this qmgr script
    #[arg(long, value_name = "FILE")]
    qmgr: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    policy: Policy,
    /// Write job,submit,start,end,procs for each job that ran
    #[arg(long, value_name = "CSV")]
    out: Option<PathBuf>,
    /// Draw the results into this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Policy {
    /// That of a new cluster, or of the script
    #[default]
    Default,
    /// First come, first served, with one planned start
    Easy,
}

pub fn run(options: &Options) -> Result<()> {
    let real = |path: &PathBuf| path.canonicalize().ok();
    let inputs: Vec<_> =
        options.traces.iter().chain(&options.nodes).chain(&options.qmgr).filter_map(real).collect();
    if let Some(path) =
        options.out.iter().chain(&options.html).filter_map(real).find(|it| inputs.contains(it))
    {
        bail!("{} is an input: write the results elsewhere", path.display());
    }
    let stage = cluster::set_up(options)?;
    let procs: u64 = stage.state().nodes.values().map(|node| node.capacity.ncpus()).sum();
    if procs == 0 {
        bail!("there are no processors: give --procs, --nodes, or a --qmgr script that creates nodes");
    }
    let trace = Trace::read(&options.traces, options.procs.is_some(), &stage.state().catalogue)?;
    let fates = stage.replay(&trace.jobs);
    let summary = Summary::of(&trace, &fates, procs);
    let runs: Vec<Run> = runs(&trace.jobs, &fates).collect();
    if runs.is_empty() {
        let reasons = summary.left_out.iter().map(|(why, count)| format!("\n  {count} {why}"));
        bail!("no job ran{}", reasons.collect::<String>());
    }
    if let Some(path) = &options.out {
        File::create(path)
            .map_err(csv::Error::from)
            .and_then(|file| write_csv(file, &runs))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(path) = &options.html {
        fs::write(path, page::draw(&summary, &runs)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let text =
        if options.json { serde_json::to_string_pretty(&summary)? + "\n" } else { summary.to_string() };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

struct Run<'a> {
    job: &'a Past,
    start: i64,
    end: i64,
}

impl Run<'_> {
    fn wait(&self) -> u64 {
        self.start.abs_diff(self.job.submit)
    }
}

fn runs<'a>(jobs: &'a [Past], fates: &'a [Fate]) -> impl Iterator<Item = Run<'a>> {
    jobs.iter().zip(fates).filter_map(|(job, fate)| match *fate {
        Fate::Ran { start, end } => Some(Run { job, start, end }),
        _ => None,
    })
}

fn write_csv(file: File, runs: &[Run]) -> csv::Result<()> {
    let mut writer = csv::Writer::from_writer(file);
    writer.write_record(["job", "submit", "start", "end", "procs"])?;
    runs.iter().try_for_each(|Run { job, start, end }| {
        writer.serialize((&job.id, job.submit, start, end, job.procs))
    })?;
    Ok(writer.flush()?)
}
