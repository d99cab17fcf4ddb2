//! The table that `qstat` shows without options.

use qorum_common::{
    attribute::{self, Key, Kind, job},
    resource,
};
use qorum_proto::Row;

use super::counts::Counts;
use crate::{
    output::{Output, table::Excess, visible},
    request::before,
};

#[derive(Debug, PartialEq, Eq)]
pub struct Plain {
    pub wide: bool,
    /// The share done stands in place of the CPU time.
    pub percent: bool,
}

/// What the tables of jobs show, gathered in one pass over a row. What is missing is empty.
#[derive(Default)]
pub struct Job<'a> {
    pub name: &'a [u8],
    pub user: &'a [u8],
    pub state: &'a [u8],
    pub queue: &'a [u8],
    pub session: &'a [u8],
    pub hosts: &'a [u8],
    pub comment: &'a [u8],
    pub subjobs: &'a [u8],
    pub asked: Resources<'a>,
    pub used: Resources<'a>,
}

#[derive(Default)]
pub struct Resources<'a> {
    pub cput: &'a [u8],
    pub walltime: &'a [u8],
    pub nodect: &'a [u8],
    pub ncpus: &'a [u8],
    pub mem: &'a [u8],
}

impl<'a> Job<'a> {
    pub const FIELDS: [Key; 5] = [job::NAME, job::USER, job::STATE, job::QUEUE, job::RESOURCES_USED];

    #[inline]
    pub fn of(row: &'a Row) -> Self {
        let mut job = Self::default();
        for entry in attribute::entries(&row.attributes) {
            let resources = if entry.key == job::RESOURCES { &mut job.asked } else { &mut job.used };
            *match (entry.key, entry.resource) {
                (job::NAME, _) => &mut job.name,
                (job::USER, _) => &mut job.user,
                (job::STATE, _) => &mut job.state,
                (job::QUEUE, _) => &mut job.queue,
                (job::SESSION_ID, _) => &mut job.session,
                (job::EXEC_HOST, _) => &mut job.hosts,
                (job::COMMENT, _) => &mut job.comment,
                (job::ARRAY_STATE_COUNT, _) => &mut job.subjobs,
                (_, resource::CPUT) => &mut resources.cput,
                (_, resource::WALLTIME) => &mut resources.walltime,
                (_, resource::NODECT) => &mut resources.nodect,
                (_, resource::NCPUS) => &mut resources.ncpus,
                (_, resource::MEM) => &mut resources.mem,
                _ => continue,
            } = entry.value;
        }
        job
    }

    fn percent_done(&self) -> Option<i64> {
        let share =
            |used, asked| (Kind::Duration.number(used)? * 100).checked_div(Kind::Duration.number(asked)?);
        match self.state {
            b"Q" => None,
            b"X" => Some(100),
            _ if self.subjobs.is_empty() => {
                share(self.used.cput, self.asked.cput).max(share(self.used.walltime, self.asked.walltime))
            }
            _ => (Counts(self.subjobs).of("Expired") * 100).checked_div(Counts(self.subjobs).total()),
        }
    }
}

/// Tools look a job up by this column, so its number is never cut, and a wide table has the whole id.
#[inline]
pub fn push_id(out: &mut Output, id: &[u8], width: usize, wide: bool) {
    let number = before(id, b'.').len();
    let fits = id.len() <= width;
    if wide || fits || !out.cuts_ids {
        out.left(id, width, Excess::Kept);
    } else {
        out.left(id, width.max(number + ".*".len()), Excess::Marked);
    }
}

/// Less the server's domain.
fn short_id(id: &[u8]) -> &[u8] {
    let mut dots = id.iter().enumerate().filter(|(_, byte)| **byte == b'.');
    dots.nth(1).map_or(id, |(second, _)| &id[..second])
}

impl Plain {
    pub fn fields(&self) -> Vec<Key> {
        let for_percent: &[Key] = if self.percent { &[job::RESOURCES, job::ARRAY_STATE_COUNT] } else { &[] };
        [&Job::FIELDS, for_percent].concat()
    }

    pub fn header(&self, out: &mut Output, server_comment: Option<&[u8]>) {
        if let Some(comment) = server_comment {
            out.line(visible(comment));
        }
        let time = if self.percent { " % done " } else { "Time Use" };
        if self.wide {
            out.line(format!(
                "Job id                         Name            User             {time} S Queue"
            ));
            out.line(
                "-----------------------------  --------------- ---------------  -------- - ---------------",
            );
        } else {
            out.line(format!("Job id            Name             User              {time} S Queue"));
            out.line("----------------  ---------------- ----------------  -------- - -----");
        }
    }

    pub fn row(&self, out: &mut Output, row: &Row) {
        let job = Job::of(row);
        let id = row.name.as_bytes();
        let (id, id_width, width) = if self.wide { (id, 30, 15) } else { (short_id(id), 17, 16) };
        push_id(out, id, id_width, self.wide);
        if job.name.len() == width {
            // PBS marks even a name that just fits.
            out.left([&job.name[..width - 1], b"*"].concat(), width, Excess::Kept);
        } else {
            out.left(job.name, width, Excess::Marked);
        }
        out.left(job.user, width, Excess::Marked);
        out.push(" ");
        if self.percent {
            out.right(
                job.percent_done().map_or("-- ".into(), |percent| format!("{percent} ")),
                8,
                Excess::Kept,
            );
        } else {
            out.right(if job.used.cput.is_empty() { b"0" } else { job.used.cput }, 8, Excess::Kept);
        }
        out.left(job.state, 1, Excess::Kept);
        out.line(visible(job.queue));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::row;

    fn shown(plain: Plain, id: &str, more: &[(Key, &str, &str)]) -> String {
        let job = [
            (job::NAME, "", "ocean"),
            (job::USER, "", "ana"),
            (job::STATE, "", "R"),
            (job::QUEUE, "", "workq"),
        ];
        let mut out = Output::default();
        out.cuts_ids = true;
        plain.row(&mut out, &row(id, &[&job, more].concat()));
        out.text().to_owned()
    }

    #[test]
    fn a_row_lines_up_with_the_header() {
        let more = [(job::NAME, "", "simulation_of_the_sea"), (job::RESOURCES_USED, "cput", "00:01:02")];
        let expected = "7.head            simulation_of_t* ana               00:01:02 R workq\n";
        assert_eq!(shown(Plain { wide: false, percent: false }, "7.head.example.org", &more), expected);
    }

    #[test]
    fn the_number_is_never_cut_and_a_wide_table_has_the_whole_id() {
        let id =
            |wide, id| shown(Plain { wide, percent: false }, id, &[]).split(' ').next().unwrap().to_owned();
        assert_eq!(id(false, "12345.long-host-name.org"), "12345.long-host-*");
        assert_eq!(id(false, "123456789[1000000].head"), "123456789[1000000].*");
        assert_eq!(id(true, "12345.head.cluster.dept.example.org"), "12345.head.cluster.dept.example.org");
    }

    #[test]
    fn the_share_done_is_of_the_walltime_or_of_the_subjobs() {
        let percent = |more| {
            shown(Plain { wide: false, percent: true }, "7.head", more)
                .split_whitespace()
                .nth(3)
                .unwrap()
                .to_owned()
        };
        assert_eq!(
            percent(&[
                (job::RESOURCES, "walltime", "01:00:00"),
                (job::RESOURCES_USED, "walltime", "00:15:00")
            ]),
            "25"
        );
        assert_eq!(percent(&[(job::ARRAY_STATE_COUNT, "", "Queued:1 Running:3 Exiting:0 Expired:1")]), "20");
        assert_eq!(
            percent(&[
                (job::RESOURCES, "walltime", "00:00:00"),
                (job::RESOURCES_USED, "walltime", "00:00:00")
            ]),
            "--"
        );
    }
}
