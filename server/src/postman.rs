//! Hands letters to the site's mailer, one at a time.

use std::{ffi::OsStr, io::ErrorKind, os::unix::ffi::OsStrExt, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use qorum_common::attribute::Kind;
use qorum_proto::Letter;
use tokio::{io::AsyncWriteExt, process::Command, time};

use crate::head::Post;

const PATIENCE: Duration = Duration::from_secs(30);

/// A letter that the mailer does not take is dropped: trying again is a mailer's own job.
pub async fn deliver(post: &Post) {
    for letter in &post.letters {
        let sent = time::timeout(PATIENCE, send(post, letter)).await.context("it took too long").flatten();
        if let Err(error) = sent {
            let mailer = post.mailer.escape_ascii();
            tracing::warn!(job = letter.job, "{mailer} did not take a mail: {error:#}");
            if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::NotFound)
            {
                return;
            }
        }
    }
}

async fn send(post: &Post, letter: &Letter) -> Result<()> {
    // The default address is made from a user's name, which has not been checked.
    Kind::Addresses.canonical(letter.to.as_bytes())?;
    let mut mailer = Command::new(OsStr::from_bytes(&post.mailer));
    mailer.arg("-f").arg(OsStr::from_bytes(&post.sender)).args(letter.to.split(','));
    let mut mailer = mailer.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
    let written = mailer.stdin.take().expect("it is piped").write_all(message(letter).as_bytes()).await;
    let status = mailer.wait().await?;
    ensure!(status.success(), "it ended with {status}");
    Ok(written?)
}

fn message(Letter { to, job, body, more, last_job }: &Letter) -> String {
    let to = to.replace(',', ",\n ");
    let kind = if job.starts_with(char::is_alphabetic) { "RESERVATION" } else { "JOB" };
    match more {
        0 => format!("To: {to}\nSubject: PBS {kind} {job}\n\n{body}"),
        _ => format!(
            "To: {to}\nSubject: PBS {kind} {job} and {more} more\n\n{body}\n\
             This message also stands for {more} more, the last about job {last_job}.\n\
             qstat -x shows how each job ended.\n"
        ),
    }
}
