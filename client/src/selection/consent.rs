//! The question before other people's jobs are deleted.

use std::io::{self, IsTerminal, Write};

use super::Selection;
use crate::{failure::Failure, output::visible};

const OWNERS_NAMED: usize = 5;

pub fn ask(Selection { jobs, other_owners, .. }: &Selection) -> Result<(), Failure> {
    let named: Vec<_> = other_owners.iter().take(OWNERS_NAMED).map(String::as_str).collect();
    let mut owners = named.join(", ");
    if other_owners.len() > named.len() {
        owners += &format!(" and {} more", other_owners.len() - named.len());
    }
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        let advice = "nothing was deleted: --dry-run lists the jobs, and --yes deletes them";
        return Err(Failure::new(1, format!("this would delete jobs of {owners}"), advice));
    }
    let count = if jobs.len() == 1 { "1 job".into() } else { format!("{} jobs", jobs.len()) };
    let question = format!("qdel: delete {count}, including those of {owners}? [y/N] ");
    let mut answer = String::new();
    let answered = io::stderr()
        .write_all(&visible(question.as_bytes()))
        .and_then(|()| io::stdin().read_line(&mut answer));
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" if answered.is_ok() => Ok(()),
        _ => Err(Failure::new(1, "nothing was deleted", "")),
    }
}
