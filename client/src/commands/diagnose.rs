//! `diagnose`, and `mdiag` which is the same.

use std::{collections::BTreeMap, ffi::OsString};

use qorum_common::priority::Term::{self, *};
use qorum_proto::{
    Fairshare as Shares, Findings, Outlook,
    fairshare::Share,
    inquiry::{self, Kind, Roll},
};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    findings::{JsonJobs, short_id, span},
    output::{Output, table::Excess::Kept},
};

pub const MANUAL: Manual = Manual {
    name: "diagnose",
    summary: "Show how priority and fairshare are made up",
    usage: "diagnose -p | -f [--json]",
    help: "\
  -p  each eligible job's priority. Each part is given in percent, then its factors as they are
      before caps and weights. Factors beyond Moab's are shown where they have a weight
  -f  what users, groups and projects have used, in percent of all usage and of each window. A target
      is followed by + if it is a floor, and by - if it is a ceiling

Example:
  diagnose -p | more
",
};

pub mod mdiag {
    use super::Manual;
    pub use super::run;

    pub const MANUAL: Manual = Manual {
        name: "mdiag",
        summary: "The same as diagnose",
        usage: "mdiag -p | -f [--json]",
        ..super::MANUAL
    };
}

/// Each part with its title and the width of that, and its factors, each with whether Moab shows it.
type Part = (Term, &'static str, usize, &'static [(Term, &'static str, bool)]);
const PARTS: [Part; 4] = [
    (
        Credentials,
        "Cred",
        7,
        &[
            (User, "User", true),
            (Group, "Group", true),
            (Account, "Accnt", true),
            (Qos, "QOS", true),
            (Queue, "Class", true),
        ],
    ),
    (
        Fairshare,
        "FS",
        6,
        &[(UserShare, "User", true), (GroupShare, "Group", false), (ProjectShare, "Proj", false)],
    ),
    (
        Service,
        "Serv",
        6,
        &[
            (QueueTime, "QTime", true),
            (Bypass, "Bypas", true),
            (Expansion, "XFctr", false),
            (Starving, "Starv", false),
            (Interactive, "Inter", false),
            (Planned, "Plan", false),
        ],
    ),
    (Size, "Res", 6, &[(Procs, "Proc", true)]),
];

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_with_long(words, "fp", &["json"])?;
    if arguments.has('f') == arguments.has('p') || !arguments.take_names().is_empty() {
        return Err(Failure::usage("", "give -p for priority, or -f for fairshare"));
    }
    let (as_json, roll) = (
        arguments.has_long("json"),
        Kind::Roll(Roll { eligible: true, with_terms: true, ..Roll::default() }),
    );
    if arguments.has('f') {
        let findings = console.inquire(Kind::Shares(inquiry::Shares {}), |_, _| {})?;
        match as_json {
            true => console.out.line(
                serde_json::json!({ "time": findings.time, "fairshare": findings.fairshare }).to_string(),
            ),
            false => shares(&mut console.out, &findings.fairshare.unwrap_or_default()),
        }
    } else if as_json {
        let mut document = JsonJobs::default();
        console.inquire(roll, |out, page| document.page(out, page))?;
        document.finish(&mut console.out);
    } else {
        let mut is_first = true;
        console.inquire(roll, |out, page| priorities(out, page, std::mem::take(&mut is_first)))?;
    }
    Ok(())
}

fn value(values: &BTreeMap<String, f64>, term: Term) -> f64 {
    values.get(term.name()).copied().unwrap_or(0.0)
}

/// In five characters, as far as it will go.
fn figure(value: f64) -> String {
    match format!("{:.1}", value + 0.0) {
        text if text.len() <= 5 => text,
        _ if value.abs() < 1e5 => format!("{:.5}", format!("{value:.0}.")),
        _ => format!("{value:.0e}"),
    }
}

fn priorities(out: &mut Output, page: &Findings, with_header: bool) {
    let columns =
        |out: &mut Output, part: &dyn Fn(&Part) -> String, factor: &dyn Fn(Term, &str) -> String| {
            for whole @ (_, _, width, factors) in &PARTS {
                let shown =
                    factors.iter().filter(|(term, _, always)| *always || value(&page.weights, *term) != 0.0);
                let shown: Vec<_> =
                    shown.map(|(term, title, _)| format!("{:>5}", factor(*term, title))).collect();
                out.push(format!("{:>width$}({})", part(whole), shown.join(":")));
            }
            out.end_row();
        };
    if with_header {
        let weight = |term| {
            Some(value(&page.weights, term))
                .map(|it| if it.abs() < 1e5 { it.to_string() } else { figure(it) })
                .unwrap_or_default()
        };
        out.push("diagnosing job priority information (partition: ALL)\n\nJob                PRIORITY*");
        columns(out, &|(_, title, ..)| (*title).into(), &|_, title| title.into());
        out.push("         Weights   -------- ");
        columns(out, &|(term, ..)| weight(*term), &|term, _| weight(term));
        out.push("\n");
    }
    for job @ Outlook { priority, .. } in &page.jobs {
        let Some(priority) = priority else { continue };
        let whole: f64 = priority.parts.values().map(|points| points.abs()).sum();
        let percent = |term| if whole > 0.0 { 100.0 * value(&priority.parts, term) / whole } else { 0.0 };
        out.left(short_id(job), 15, Kept);
        out.right(format!("{:.0}", priority.total), 11, Kept);
        columns(out, &|(term, ..)| figure(percent(*term)), &|term, _| figure(value(&priority.factors, term)));
    }
}

fn shares(out: &mut Output, Shares { interval, decay, is_weighted, totals, shares }: &Shares) {
    let row = |out: &mut Output, name: &str, cells: &mut dyn Iterator<Item = String>| {
        out.left(name, 14, Kept);
        cells.for_each(|cell| out.right(cell, 7, Kept));
        out.end_row();
    };
    let (depth, dashes) = (totals.len(), || "-------".to_owned());
    out.line(format!(
        "Depth: {depth} intervals   Interval Length: {}   Decay Rate: {decay:.2}\n",
        span(*interval)
    ));
    out.line(format!("FS Policy: {}\n", if *is_weighted { "WEIGHTED" } else { "DEDICATEDPS" }));
    row(
        out,
        "FSInterval",
        &mut ["%   ".into(), "Target".into()].into_iter().chain((0..depth).map(|age| age.to_string())),
    );
    let weights = (0..depth).map(|age| format!("{:.4}", decay.powi(age as i32)));
    row(out, "FSWeight", &mut [dashes(), dashes()].into_iter().chain(weights));
    row(
        out,
        "TotalUsage",
        &mut ["100.00".into(), dashes()].into_iter().chain(totals.iter().map(|hours| format!("{hours:.1}"))),
    );
    for alike in shares.chunk_by(|a, b| a.kind == b.kind) {
        out.line(format!("\n{}\n-------------", alike[0].kind.to_ascii_uppercase()));
        for Share { name, percent, target, floor, ceiling, windows, .. } in alike {
            let aims = [(target, " "), (floor, "+"), (ceiling, "-")]
                .map(|(aim, mark)| aim.map(|aim| format!("{aim:.2}{mark}")));
            let aim = Some(aims.into_iter().flatten().collect::<String>()).filter(|aim| !aim.is_empty());
            // Moab marks those that have had another share than they aim at.
            let is_off =
                [target, floor, ceiling].into_iter().flatten().any(|aim| (aim - percent).abs() > 5.0);
            let windows =
                windows.iter().map(|percent| if *percent > 0.0 { format!("{percent:.2}") } else { dashes() });
            let mut cells = [format!("{percent:.2}"), aim.unwrap_or_else(dashes)].into_iter().chain(windows);
            let name = if name == "_pbs_project_default" { "(none)" } else { name };
            row(out, &format!("{name}{}", if is_off { "*" } else { "" }), &mut cells);
        }
    }
}

#[cfg(test)]
mod tests {
    use qorum_proto::Priority;

    use super::*;

    fn named(values: &[(Term, f64)]) -> BTreeMap<String, f64> {
        values.iter().map(|(term, value)| (term.name().into(), *value)).collect()
    }

    #[test]
    fn priorities_have_moabs_columns() {
        let credentials = [Credentials, User, Group, Account, Qos, Queue, QueueTime].map(|term| (term, 1.0));
        let rest = [
            (Fairshare, 100.0),
            (UserShare, 12.0),
            (Service, 2.0),
            (Bypass, 10.0),
            (Size, 100.0),
            (Procs, 5.0),
        ];
        let priority = Priority {
            total: 67_684.0,
            parts: named(&[(Fairshare, 29_786.0), (Service, 7898.0), (Size, 30_000.0)]),
            factors: named(&[(UserShare, 24.82), (QueueTime, 2989.0), (Bypass, 96.0), (Procs, 200.0)]),
            ..Priority::default()
        };
        let jobs = vec![Outlook { id: "507922.head".into(), priority: Some(priority), ..Outlook::default() }];
        let mut out = Output::default();
        priorities(
            &mut out,
            &Findings { jobs, weights: named(&[&credentials[..], &rest].concat()), ..Findings::default() },
            true,
        );
        let expected = "diagnosing job priority information (partition: ALL)

Job                PRIORITY*   Cred( User:Group:Accnt:  QOS:Class)    FS( User)  Serv(QTime:Bypas)   Res( Proc)
         Weights   --------       1(    1:    1:    1:    1:    1)   100(   12)     2(    1:   10)   100(    5)

507922                67684     0.0(  0.0:  0.0:  0.0:  0.0:  0.0)  44.0( 24.8)  11.7(2989.: 96.0)  44.3(200.0)
";
        assert_eq!(out.text(), expected);
    }

    #[test]
    fn shares_have_moabs_columns() {
        let (kind, name, windows) = ("user".into(), "user2".into(), vec![12.18, 0.0]);
        let share = Share { kind, name, percent: 14.52, floor: Some(25.0), windows, ..Share::default() };
        let mut out = Output::default();
        shares(
            &mut out,
            &Shares {
                interval: 86_400,
                decay: 1.0,
                is_weighted: false,
                totals: vec![9344.2, 12_212.2],
                shares: vec![share],
            },
        );
        let expected = "Depth: 2 intervals   Interval Length: 1:00:00:00   Decay Rate: 1.00

FS Policy: DEDICATEDPS

FSInterval        %     Target       0       1
FSWeight       ------- -------  1.0000  1.0000
TotalUsage      100.00 -------  9344.2 12212.2

USER
-------------
user2*           14.52  25.00+   12.18 -------
";
        assert_eq!(out.text(), expected);
    }
}
