//! `pbs_rsub`.

use std::{env, ffi::OsString};

use bstr::ByteSlice;
use jiff::tz::TimeZone;
use qorum_common::{attribute::reservation, duration::Seconds, error, recurrence, resource};
use qorum_proto::{Reserve, Setting};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    reserving,
};

pub const MANUAL: Manual = Manual {
    name: "pbs_rsub",
    summary: "Reserve nodes for a time to come",
    usage: "pbs_rsub [-R start] [-E end] [-D duration] [-r rule] [-l resource_list] [-N name] [-U users]
                [-G groups] [-H hosts] [-m mail_points] [-M addresses] [-I seconds] [-q @server]
       pbs_rsub [-R start] [-E end] [-D duration] [-N name] [-U users] ... --hosts host...",
    help: "\
Prints the reservation's id. Its queue has the id's first part as its name. Give two of -R, -E and -D.
  -R, -E TIME  the start and the end, as [[[[CC]YY]MM]DD]hhmm[.SS]
  -D DURATION  seconds or hh:mm:ss
  -l LIST      resources, as for qsub
  -r RULE      repeat it: FREQ=HOURLY|DAILY|WEEKLY, with COUNT=N or UNTIL=YYYYMMDD, and any of BYDAY,
               BYHOUR and INTERVAL. PBS_TZID must name a time zone, such as Europe/Berlin
  -U, -G, -H   the users, groups and hosts that may submit to it; by default only you. Each list given must admit a job
  -m abce|n    mail when it is deleted, begins, is confirmed or ends; -M says to whom
  -I SECONDS   print CONFIRMED or DENIED after the id even where no terminal reads it
  --hosts      for maintenance: take these nodes whole, whatever runs or is booked there

Examples:
  pbs_rsub -I 10 -R 202706011000 -D 02:00:00 -l select=2:ncpus=16:mem=64gb -U ana,ben
  PBS_TZID=Europe/Berlin pbs_rsub -R 0900 -E 1100 -r 'FREQ=WEEKLY;BYDAY=MO;COUNT=10' -l ncpus=8
  pbs_rsub -R 202706050600 -D 12:00:00 --hosts node01 node02
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments =
        Arguments::parse_with_long(words, "D:E:g:G:H:I:l:m:M:N:q:r:R:u:U:W:", &["hosts", "job="])?;
    if arguments.has_long("job") || arguments.has('W') {
        return Err(Failure::unsupported(
            "a reservation made from a job",
            "book the nodes with -l, and qmove the job to its queue",
        ));
    }
    if arguments.has('g') || arguments.has('u') {
        return Err(Failure::unsupported(
            "option -g or -u",
            "a reservation is its maker's: -U and -G say who else may use it",
        ));
    }
    let hosts = arguments.take_names();
    match (arguments.has_long("hosts"), hosts.is_empty()) {
        (true, true) => return Err(Failure::usage("missing host(s)", "name nodes after --hosts")),
        (false, false) => return Err(Failure::usage("", "only --hosts takes operands")),
        (true, _) if let Some(letter) = "Ilr".chars().find(|letter| arguments.has(*letter)) => {
            return Err(Failure::usage(format!("can't use -{letter} with --hosts"), ""));
        }
        _ => {}
    }
    let times = reserving::times(&arguments)?;
    let mut settings = reserving::settings(&arguments, times)?;
    let starts = arguments.last('r').map(|rule| starts(rule, times, &mut settings)).transpose()?;
    let request = Reserve { settings, hosts, starts: starts.unwrap_or_default(), ..Reserve::default() };
    let said = reserving::request(console, &arguments, request, "UNCONFIRMED")?;
    console.out.line(said);
    Ok(())
}

/// Of a standing reservation's occurrences. The zone is added to the settings.
fn starts(
    rule: &[u8],
    [start, end, duration]: [Option<i64>; 3],
    settings: &mut Vec<Setting>,
) -> Result<Vec<i64>, Failure> {
    let name = env::var("PBS_TZID").unwrap_or_default();
    let zone = TimeZone::get(&name).map_err(|_| {
        Failure::new(
            2,
            "a valid PBS_TZID timezone environment variable is required.",
            "set it to a zone, such as Europe/Berlin",
        )
    })?;
    let walltime = settings.iter().rfind(|it| it.resource.eq_ignore_ascii_case(resource::WALLTIME));
    let duration =
        duration.or_else(|| Some(walltime?.value.to_str_lossy().parse::<Seconds>().ok()?.0.cast_signed()));
    let first = start
        .or_else(|| Some(end? - duration?))
        .ok_or_else(|| error::BAD_TIMES.because("give two of -R, -E and -D"))?;
    settings.push(reserving::setting(reservation::ZONE, name));
    Ok(recurrence::starts(&rule.to_str_lossy(), first, &zone).map_err(|bad| error::BAD_RULE.because(bad))?)
}
