//! Starting a supervisor, and the MOM's end of its socket.

use std::{
    fs, io,
    os::{fd::OwnedFd, unix::net},
    process::Stdio,
};

use qorum_common::{frame, limits};
use qorum_proto::{ProcessMark, SupervisorNews};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::UnixStream,
    process::Command,
    sync::mpsc::UnboundedReceiver,
};

use crate::{
    job_folder::JobFolder,
    process_tree,
    site::{Site, Slot},
    table::News,
};

/// The socket is connected before the supervisor runs, so a launch can be sent at once.
pub fn start_supervisor(site: &Site, slot: Slot) -> io::Result<(ProcessMark, net::UnixStream)> {
    JobFolder::of(site, slot).make()?;
    let path = site.socket(slot);
    let _ = fs::remove_file(&path);
    let listener = net::UnixListener::bind(&path)?;
    let stream = net::UnixStream::connect(&path)?;
    // This path still names our own program after an upgrade has replaced the file.
    let child = Command::new("/proc/self/exe")
        .arg0("qorum")
        .arg("supervisor")
        .arg(slot.to_string())
        .arg(&site.run_dir)
        .current_dir("/")
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .spawn()?;
    // The runtime reaps a child whose handle is dropped.
    let pid = child.id().and_then(|pid| pid.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
    Ok((process_tree::mark(pid), stream))
}

/// Sends `frames` and passes on news, until the supervisor is gone.
pub async fn converse(
    stream: net::UnixStream,
    mut frames: UnboundedReceiver<Vec<u8>>,
    pass_on: impl Fn(News),
) -> io::Result<()> {
    stream.set_nonblocking(true)?;
    let mut stream = UnixStream::from_std(stream)?;
    let (reader, mut writer) = stream.split();
    let speak = async {
        while let Some(frame) = frames.recv().await
            && writer.write_all(&frame).await.is_ok()
        {}
        // There may still be news to read.
        std::future::pending().await
    };
    let listen = async {
        let mut reader = BufReader::new(reader);
        loop {
            let news: SupervisorNews = frame::receive(&mut reader, limits::MESSAGE_BYTES).await?;
            news.kind.into_iter().for_each(&pass_on);
        }
    };
    tokio::select! {
        result = speak => result,
        result = listen => result,
    }
}
