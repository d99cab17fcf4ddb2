//! `showq`.

use std::ffi::OsString;

use bstr::ByteSlice;
use qorum_proto::{
    Findings, Outlook,
    inquiry::{Kind, Roll},
};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    findings::{JsonJobs, MOMENT, from_now, plural, short_id, span},
    output::{Output, clock::Clock, table::Excess::Kept, visible},
};

pub const MANUAL: Manual = Manual {
    name: "showq",
    summary: "Show active, eligible and blocked jobs, in the scheduler's order",
    usage: "showq [-r] [-i] [-b] [-u user] [--json]",
    help: "\
An asterisk marks a job that holds a planned start.
  -r       active jobs, the first to end first
  -i       eligible jobs, with their priority
  -b       blocked jobs, with the cause
  -u USER  only this user's

Example:
  showq -i -u $USER
",
};

const SECTIONS: [(&str, char); 3] = [("active", 'r'), ("eligible", 'i'), ("blocked", 'b')];

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_with_long(words, "biru:", &["json"])?;
    if !arguments.take_names().is_empty() || arguments.last('u') == Some(b"") {
        return Err(Failure::usage("", "name a user with -u; checkjob takes jobs"));
    }
    let is_detailed = SECTIONS.iter().any(|(_, letter)| arguments.has(*letter));
    let wanted = SECTIONS.map(|(_, letter)| !is_detailed || arguments.has(letter));
    let ([active, eligible, blocked], user) =
        (wanted, arguments.last('u').unwrap_or_default().to_str_lossy().into_owned());
    let roll = Kind::Roll(Roll { user, active, eligible, blocked, with_terms: false });
    if arguments.has_long("json") {
        let mut document = JsonJobs::default();
        console.inquire(roll, |out, page| document.page(out, page))?;
        document.finish(&mut console.out);
        return Ok(());
    }
    let mut table = Table { wanted, is_detailed, ..Table::default() };
    let last =
        console.inquire(roll, |out, page| page.jobs.iter().for_each(|job| table.row(out, page, job)))?;
    table.go_to(&mut console.out, &last, SECTIONS.len());
    console.out.line(format!("\nTotal jobs:  {}", table.counts.iter().sum::<u64>()));
    Ok(())
}

#[derive(Default)]
struct Table {
    wanted: [bool; 3],
    is_detailed: bool,
    /// The one that is open.
    section: Option<usize>,
    counts: [u64; 3],
    clock: Clock,
}

impl Table {
    /// Ends and begins the sections on the way, which may be empty.
    fn go_to(&mut self, out: &mut Output, page: &Findings, section: usize) {
        while self.section < Some(section) {
            let next = self.section.map_or(0, |open| open + 1);
            if let Some(open) = self.section.replace(next).filter(|open| self.wanted[*open]) {
                self.footer(out, page, open);
            }
            if self.wanted.get(next) == Some(&true) {
                out.line(format!("\n{:-<35}\n{}\n", format!("{} jobs", SECTIONS[next].0), self.titles(next)));
            }
        }
    }

    fn titles(&self, section: usize) -> &'static str {
        match (section, self.is_detailed) {
            (0, _) => "JOBID              USERNAME      STATE  PROCS   REMAINING            STARTTIME",
            (1, true) => {
                "JOBID                 PRIORITY  XFACTOR  Q  USERNAME    GROUP  NODES     WCLIMIT     CLASS      SYSTEMQUEUETIME"
            }
            (2, true) => {
                "JOBID              USERNAME      STATE  PROCS     WCLIMIT            QUEUETIME  REASON"
            }
            _ => "JOBID              USERNAME      STATE  PROCS     WCLIMIT            QUEUETIME",
        }
    }

    fn footer(&self, out: &mut Output, page: &Findings, section: usize) {
        let (count, percent) =
            (self.counts[section], |part, whole: u64| 100.0 * part as f64 / whole.max(1) as f64);
        out.push(if count > 0 { "\n" } else { "" });
        let jobs = plural(count, &format!("{} job", SECTIONS[section].0));
        if section > 0 {
            return out.line(jobs);
        }
        let Findings { procs, nodes, active_procs, active_nodes, .. } = *page;
        out.line(format!(
            "{jobs:22}{active_procs} of {procs} processors in use ({:.2}%)",
            percent(active_procs, procs)
        ));
        out.line(format!(
            "{:22}{active_nodes} of {nodes} nodes active ({:.2}%)",
            "",
            percent(active_nodes, nodes)
        ));
    }

    fn row(&mut self, out: &mut Output, page: &Findings, job: &Outlook) {
        let Some(section) = SECTIONS.iter().position(|(status, _)| *status == job.status) else { return };
        self.go_to(out, page, section);
        self.counts[section] += 1;
        let id = format!("{}{}", short_id(job), if job.planned_start.is_some() { "*" } else { "" });
        let since = self.clock.format(job.started.unwrap_or(job.queued), MOMENT);
        let mut cells = |id_width, cells: &[(&str, usize)]| {
            out.left(&id, id_width, Kept);
            cells.iter().for_each(|(text, width)| out.right(text, *width, Kept));
        };
        if let Some(priority) = job.priority.as_ref().filter(|_| self.is_detailed) {
            let qos = job.qos.get(..2).unwrap_or(if job.qos.is_empty() { "-" } else { &job.qos });
            let (points, xfactor) = (format!("{:.0}", priority.total), format!("{:.1}", priority.xfactor));
            let (nodes, limit) = (job.nodes.to_string(), span(job.walltime));
            cells(
                18,
                &[
                    (&points, 11),
                    (&xfactor, 8),
                    (qos, 2),
                    (&job.user, 10),
                    (&job.group, 6),
                    (&nodes, 6),
                    (&limit, 11),
                    (&job.queue, 9),
                    (&since, 20),
                ],
            );
        } else {
            let time = match job.ends {
                Some(end) => from_now(end, page.time),
                None => span(job.walltime.filter(|_| job.started.is_none())),
            };
            cells(
                17,
                &[(&job.user, 9), (&job.state, 10), (&job.procs.to_string(), 6), (&time, 11), (&since, 20)],
            );
            if let Some(cause) = job.cause.as_ref().filter(|_| self.is_detailed) {
                out.push(" ");
                out.push(visible(cause.trim_start_matches("Not Running: ").as_bytes()));
            }
        }
        out.end_row();
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use qorum_proto::Priority;

    use super::*;

    #[test]
    fn eligible_jobs_have_moabs_columns() {
        let job = Outlook {
            id: "50451.head".into(),
            user: "user".into(),
            group: "group".into(),
            queue: "compute".into(),
            status: "eligible".into(),
            nodes: 48,
            walltime: Some(4 * 3600),
            queued: 1_187_638_604,
            planned_start: Some(0),
            priority: Some(Priority { total: 47_612.2, xfactor: 10.93, ..Priority::default() }),
            ..Outlook::default()
        };
        let (mut out, clock) = (Output::default(), Clock::in_zone(TimeZone::UTC));
        Table { wanted: [false, true, false], is_detailed: true, clock, ..Table::default() }.row(
            &mut out,
            &Findings::default(),
            &job,
        );
        let expected = "
eligible jobs----------------------
JOBID                 PRIORITY  XFACTOR  Q  USERNAME    GROUP  NODES     WCLIMIT     CLASS      SYSTEMQUEUETIME

50451*                   47612     10.9  -       user  group     48     4:00:00   compute  Mon Aug 20 19:36:44
";
        assert_eq!(out.text(), expected);
    }
}
