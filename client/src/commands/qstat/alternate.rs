//! The table of `qstat -a`, which shows what each job asks for.

use bstr::ByteSlice;
use jiff::Timestamp;
use qorum_common::attribute::{Key, Kind, entries, job};
use qorum_proto::Row;

use super::plain::{Job, push_id};
use crate::date;
use crate::output::{
    Output,
    scaled::{Rounding, Scaled},
    table::{self, Excess},
    visible,
};

const BLANK: &[u8] = b" -- ";
const HOSTS_COLUMNS: usize = 77;
const TITLES: [&str; 7] = ["Job ID", "Username", "Queue", "Jobname", "SessID", "NDS", "TSK"];

#[derive(Debug, PartialEq, Eq)]
pub struct Alternate {
    pub wide: bool,
    pub nodes: bool,
    pub comment: bool,
    /// The nodes and the comment go on the job's own line.
    pub one_line: bool,
    /// The time to start at goes in place of the time used.
    pub start: bool,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    AsGiven,
    Gigabytes,
    Megawords,
}

impl Unit {
    /// In at most five characters, as PBS has it: `4608m` for `4608mb`.
    pub fn show(self, size: &[u8]) -> Option<String> {
        let size = Scaled::parse(size)?;
        let scaled = match self {
            Self::AsGiven => size,
            Self::Gigabytes => size.in_unit(3, Rounding::Up),
            Self::Megawords => Scaled { amount: size.in_unit(2, Rounding::Up).amount.div_ceil(8), prefix: 2 },
        };
        let mut text = scaled.within(9999, Rounding::Up).to_string();
        text.truncate(5);
        Some(if self == Self::Megawords { text.replace('b', "w") } else { text })
    }
}

impl Alternate {
    pub fn fields(&self) -> Vec<Key> {
        let mut fields = [&Job::FIELDS[..], &[job::RESOURCES, job::SESSION_ID]].concat();
        fields.extend(self.nodes.then_some(job::EXEC_HOST));
        fields.extend(self.comment.then_some(job::COMMENT));
        fields.extend(self.start.then_some(job::ESTIMATED_START));
        fields
    }

    /// Of the columns in `TITLES`.
    fn widths(&self) -> [usize; 7] {
        if self.wide { [30, 15, 15, 15, 8, 4, 5] } else { [15, 8, 8, 10, 6, 3, 3] }
    }

    pub fn header(&self, out: &mut Output, server: &str, server_comment: Option<&[u8]>) {
        out.push(format!("\n{server}: "));
        out.line(visible(server_comment.unwrap_or_default()));
        let widths = self.widths();
        let above: &[&str] = if self.start {
            &["               Est", "Req'd  Req'd   Start"]
        } else {
            &["Req'd  Req'd   Elap"]
        };
        for line in above {
            widths.iter().for_each(|width| out.left("", *width, Excess::Kept));
            out.line(line);
        }
        TITLES.iter().zip(widths).for_each(|(title, width)| out.left(title, width, Excess::Kept));
        out.line("Memory Time  S Time");
        widths.iter().for_each(|width| out.left("-".repeat(*width), *width, Excess::Kept));
        out.line("------ ----- - -----");
    }

    pub fn row(&self, out: &mut Output, row: &Row) {
        let job = Job::of(row);
        let [id, user, queue, name, session, nodes, tasks] = self.widths();
        push_id(out, row.name.as_bytes(), id, self.wide);
        for (text, width) in [(job.user, user), (job.queue, queue), (job.name, name)] {
            out.left(text, width, Excess::Marked);
        }
        for (number, width) in [(job.session, session), (job.asked.nodect, nodes), (job.asked.ncpus, tasks)] {
            match number {
                b"" | b"0" => out.right(BLANK, width, Excess::Cut),
                _ => out.right(number, width, Excess::Marked),
            }
        }
        out.right(or_blank(self.unit.show(job.asked.mem).unwrap_or_default().as_bytes()), 6, Excess::Cut);
        let (limit, elapsed) = match job.asked.cput {
            b"" => (job.asked.walltime, job.used.walltime),
            cput => (cput, job.used.cput),
        };
        out.right(or_blank(limit), 5, Excess::Cut);
        out.left(job.state, 1, Excess::Kept);
        let start = self.start.then(|| start_time(row).unwrap_or_default());
        out.right(or_blank(start.as_ref().map_or(elapsed, String::as_bytes)), 5, Excess::Cut);
        if self.nodes {
            self.hosts(out, or_blank(job.hosts));
        }
        if self.comment {
            self.remark(out, or_blank(job.comment));
        }
        out.end_row();
    }

    fn start_addition(&self, out: &mut Output) {
        if !self.one_line {
            out.end_row();
        }
        out.push("   ");
    }

    fn hosts(&self, out: &mut Output, hosts: &[u8]) {
        if self.one_line {
            return out.push(visible(hosts));
        }
        self.start_addition(out);
        let mut column = 0;
        for chunk in hosts.split_inclusive(|byte| *byte == b'+') {
            if column > 0 && column + chunk.trim_end_with(|last| last == '+').len() >= HOSTS_COLUMNS {
                self.start_addition(out);
                column = 0;
            }
            out.push(visible(chunk));
            column += chunk.len();
        }
    }

    fn remark(&self, out: &mut Output, comment: &[u8]) {
        let longest = if self.wide { 114 } else { 74 };
        let comment = visible(comment);
        self.start_addition(out);
        if comment.len() > longest {
            out.push(table::start(&comment, longest - "...".len()));
            out.push("...");
        } else {
            out.push(comment);
        }
    }
}

/// In five characters: the time if it is today, the day and hour within a week, the month within a year, or the year.
fn start_time(row: &Row) -> Option<String> {
    let entry = entries(&row.attributes).find(|entry| entry.key == job::ESTIMATED_START)?;
    let (time, now) = (Timestamp::from_second(Kind::Time.number(entry.value)?).ok()?, date::now());
    let local = now.time_zone().to_datetime(time);
    Some(match (local.date() - now.date()).get_days() {
        ..=0 => local.strftime("%H:%M").to_string(),
        1..7 => format!("{:.2} {:02}", local.strftime("%a").to_string(), local.hour()),
        7..330 => local.strftime("%b").to_string(),
        _ => local.year().to_string(),
    })
}

fn or_blank(text: &[u8]) -> &[u8] {
    if text.is_empty() { BLANK } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::row;

    const BARE: Alternate = Alternate {
        wide: false,
        nodes: false,
        comment: false,
        one_line: false,
        start: false,
        unit: Unit::AsGiven,
    };
    const ROW: &str = "7.head          ana      workq    a-rather-*    --    1   3  512mb 00:10 R   --";

    fn shown(alternate: Alternate, hosts: &str, comment: &str) -> String {
        let job = [
            (job::NAME, "", "a-rather-long-name"),
            (job::USER, "", "ana"),
            (job::STATE, "", "R"),
            (job::QUEUE, "", "workq"),
            (job::RESOURCES, "nodect", "1"),
            (job::RESOURCES, "ncpus", "3"),
            (job::RESOURCES, "mem", "512mb"),
            (job::RESOURCES, "walltime", "00:10:00"),
            (job::EXEC_HOST, "", hosts),
            (job::COMMENT, "", comment),
        ];
        let mut out = Output::default();
        alternate.row(&mut out, &row("7.head", &job));
        out.text().to_owned()
    }

    #[test]
    fn nodes_and_comments_follow_on_their_own_lines_or_on_the_jobs() {
        assert_eq!(shown(BARE, "", ""), format!("{ROW}\n"));
        let both = Alternate { nodes: true, comment: true, ..BARE };
        assert_eq!(shown(both, "", "\x1b[2Jhi"), format!("{ROW}\n    --\n   ^[[2Jhi\n"));
        let one_line = Alternate { nodes: true, comment: true, one_line: true, ..BARE };
        assert_eq!(shown(one_line, "n1/0*2+n2/0", "hi"), format!("{ROW}  n1/0*2+n2/0   hi\n"));
    }

    #[test]
    fn many_hosts_are_wrapped_and_a_long_comment_is_cut() {
        let text = shown(
            Alternate { nodes: true, comment: true, ..BARE },
            &["node01/0*16"; 7].join("+"),
            &"x".repeat(75),
        );
        assert_eq!(
            text,
            format!("{ROW}\n   {}\n   node01/0*16\n   {}...\n", "node01/0*16+".repeat(6), "x".repeat(71))
        );
    }

    #[test]
    fn sizes_are_rounded_up_to_the_unit() {
        let shown =
            [Unit::AsGiven, Unit::Gigabytes, Unit::Megawords].map(|unit| unit.show(b"4608mb").unwrap());
        assert_eq!(shown, ["4608m", "5gb", "576mw"]);
    }
}
