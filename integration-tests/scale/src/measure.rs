//! Times, CPU and memory, and how figures are printed.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use anyhow::Result;
use procfs::process::Process;

use crate::cluster::{Cluster, command};

pub fn report(name: &str, value: f64, unit: &str) {
    let decimals = if value.abs() < 100.0 { 2 } else { 0 };
    println!("{name:58} {value:>10.decimals$} {unit}");
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|_| began.elapsed())
}

pub struct Times(Vec<Duration>);

impl From<Vec<Duration>> for Times {
    fn from(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        Self(times)
    }
}

impl Times {
    pub fn of(count: usize, mut work: impl FnMut() -> Result<()>) -> Result<Self> {
        (0..count).map(|_| timed(&mut work)).collect::<Result<Vec<_>>>().map(Self::from)
    }

    pub fn report(&self, name: &str) {
        let Self(times) = self;
        let at = |percent: usize| {
            times
                .get(times.len().saturating_sub(1) * percent / 100)
                .map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
        };
        println!(
            "{name:58} {:>10.2} ms; 99% {:.2}, worst {:.2}, of {}",
            at(50),
            at(99),
            at(100),
            times.len()
        );
    }
}

pub fn floors(cluster: &Cluster) -> Result<()> {
    Times::of(200, || command("true"))?.report("floor: starting a process");
    let mut file = tempfile::tempfile_in(&cluster.dir)?;
    Times::of(200, || Ok(file.write_all(&[0; 1024]).and_then(|()| file.sync_data())?))?
        .report("floor: a disk sync");
    Ok(())
}

pub fn resident_bytes(process: &Process) -> Result<f64> {
    Ok(process.status()?.vmrss.unwrap_or(0) as f64 * 1024.0)
}

/// The CPU time of each server, and of this program, from now on.
pub struct Stopwatch {
    pub began: Instant,
    processes: Vec<(String, Process, u64)>,
}

fn ticks(process: &Process) -> Result<u64> {
    Ok(process.stat().map(|stat| stat.utime + stat.stime)?)
}

impl Stopwatch {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let daemons = cluster.servers().chain(["login"]).map(|name| Ok((name, cluster.process(name)?)));
        let processes = daemons.chain([Ok(("the benchmark", Process::myself()?))]).map(|found: Result<_>| {
            let (name, process) = found?;
            let ticks = ticks(&process)?;
            Ok((name.to_owned(), process, ticks))
        });
        Ok(Self { processes: processes.collect::<Result<_>>()?, began: Instant::now() })
    }

    pub fn report_rate(self, name: &str, count: u64) -> Result<()> {
        let seconds = self.began.elapsed().as_secs_f64();
        report(name, count as f64 / seconds, &format!("a second: {count} in {seconds:.1} s"));
        for (name, process, before) in self.processes {
            let used = (ticks(&process)? - before) as f64 / procfs::ticks_per_second() as f64;
            report(
                &format!("  CPU time of {name}"),
                used,
                &format!("s; {:.0} MB resident", resident_bytes(&process)? / 1e6),
            );
        }
        Ok(())
    }
}
