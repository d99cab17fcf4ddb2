//! Putting a job's spooled output where its owner asked for it.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Seek},
    mem,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, RecvTimeoutError, Sender},
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    libc,
};
use qorum_proto::End;

use super::{Supervisor, launch::Job, line::Wake};
use crate::{
    clock,
    spool::{Stream, add_note},
    table::Instruction,
};

/// A destination that takes longer than `STALL_LIMIT` to open, or over one piece, is given up on.
const PIECE_BYTES: u64 = 4 << 20;
const STALL_LIMIT: Duration = Duration::from_secs(30);
/// How soon a delivery notices that its run has been superseded.
const ORDER_CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Output {
    pub stream: Stream,
    pub file: File,
    /// A file, or a folder to put one in.
    pub destination: PathBuf,
}

enum Step {
    PieceCopied,
    Done(io::Result<()>),
}

impl Supervisor {
    pub(super) fn deliver(&mut self, job: &mut Job, end: &mut End) {
        while !job.is_superseded && !self.hear_from_mom(job, None) {}
        let mut last_delivered = None;
        for output in mem::take(&mut job.outputs) {
            if job.is_superseded {
                break;
            }
            let (stream, destination, id) = (output.stream, output.destination.clone(), job.id.clone());
            let is_shared = last_delivered.as_ref() == Some(&destination);
            let copying = job.account.owner.work(move |steps| {
                let _ = steps.send(Step::Done(copy(output, &id, is_shared, steps)));
            });
            match copying.and_then(|steps| self.await_copy(job, &steps)) {
                Ok(()) => {
                    self.spool().discard(stream);
                    last_delivered = Some(destination);
                }
                Err(error) => add_note(end, &format!("cannot write {}: {error}", destination.display())),
            }
        }
        self.is_spent |= !self.spool().keep_undelivered(&job.id, job.run, end);
    }

    /// Returns whether the MOM said to deliver.
    fn hear_from_mom(&mut self, job: &mut Job, deadline: Option<Duration>) -> bool {
        let wake = self.line.wait(None, deadline);
        job.is_superseded |= matches!(wake, Wake::Instruction(Instruction::Kill(kill)) if kill.superseded);
        matches!(wake, Wake::Instruction(Instruction::Deliver(_)))
    }

    fn await_copy(&mut self, job: &mut Job, steps: &Receiver<Step>) -> io::Result<()> {
        let mut progressed = clock::since_boot();
        let cause = loop {
            match steps.recv_timeout(ORDER_CHECK_INTERVAL) {
                Ok(Step::Done(result)) => return result,
                Ok(Step::PieceCopied) => progressed = clock::since_boot(),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("cannot become its owner"));
                }
            }
            self.hear_from_mom(job, Some(Duration::ZERO));
            if job.is_superseded {
                break "the job is being run again".to_owned();
            }
            if clock::since_boot() > progressed + STALL_LIMIT {
                break format!("it stalled for {} seconds", STALL_LIMIT.as_secs());
            }
        };
        // Only our exit ends a thread that is stuck.
        self.is_spent = true;
        Err(io::Error::other(cause))
    }
}

/// With `is_shared`, the other stream has just been delivered to the same path.
fn copy(mut output: Output, job: &str, is_shared: bool, steps: &Sender<Step>) -> io::Result<()> {
    let mut target = if output.destination.is_dir() {
        open(&output.destination.join(format!("{job}.{}", output.stream.suffix())), false)?
    } else {
        open(&output.destination, is_shared)?
    };
    output.file.rewind()?;
    for _ in 0..output.file.metadata()?.len().div_ceil(PIECE_BYTES) {
        io::copy(&mut (&output.file).take(PIECE_BYTES), &mut target)?;
        steps.send(Step::PieceCopied).map_err(io::Error::other)?;
    }
    // NFS reports a full disk or quota only now, and dropping the file would hide that.
    Ok(nix::unistd::close(target)?)
}

fn open(path: &Path, append: bool) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).append(append).truncate(!append).mode(0o600);
    // A FIFO that nobody reads fails at once.
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    if file.metadata()?.is_file() {
        // A file that is someone else's keeps its mode.
        let _ = file.set_permissions(Permissions::from_mode(0o600));
    } else {
        fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
    }
    Ok(file)
}
