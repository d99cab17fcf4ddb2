//! Joins a thread that writes a snapshot to the gRPC stream that carries it.

use std::io::{self, ErrorKind, Write};

use bytes::Bytes;
use tokio::sync::mpsc;

const PIECE_BYTES: usize = 256 << 10;
pub const QUEUED_PIECES: usize = 4;

/// Each write waits for room in the queue.
pub struct Pieces<T> {
    pub queue: mpsc::Sender<T>,
    pub wrap: fn(Bytes) -> T,
}

impl<T> Write for Pieces<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = Bytes::copy_from_slice(&bytes[..bytes.len().min(PIECE_BYTES)]);
        let length = piece.len();
        self.queue
            .blocking_send((self.wrap)(piece))
            .map(|()| length)
            .map_err(|_| ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
