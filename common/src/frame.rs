//! Messages on a Unix socket: four big-endian bytes of length, then a protobuf.
//!
//! Commands and supervisors use these in place of gRPC, whose runtime would double their start-up time.

use std::io::{self, Read, Write};

use bytes::Bytes;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

const HEADER_BYTES: usize = 4;

pub fn header(body_bytes: usize) -> [u8; HEADER_BYTES] {
    u32::try_from(body_bytes).unwrap_or(u32::MAX).to_be_bytes()
}

pub fn encode(message: &impl Message) -> Vec<u8> {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(HEADER_BYTES + length);
    frame.extend_from_slice(&header(length));
    message.encode(&mut frame).expect("a Vec has room");
    frame
}

pub fn write(mut stream: impl Write, message: &impl Message) -> io::Result<()> {
    stream.write_all(&encode(message))
}

/// A closed stream is `UnexpectedEof`; a frame over the limit or a garbled one is `InvalidData`.
pub fn read<M: Message + Default>(stream: impl Read, limit: usize) -> io::Result<M> {
    Ok(M::decode(read_body(stream, limit)?)?)
}

pub fn read_body(mut stream: impl Read, limit: usize) -> io::Result<Bytes> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let length = within(u32::from_be_bytes(header), limit)?;
    let mut body = Vec::with_capacity(length as usize);
    stream.take(length.into()).read_to_end(&mut body)?;
    whole(body, length)
}

/// An asynchronous [`read`].
pub async fn receive<M: Message + Default>(
    mut stream: impl AsyncRead + Unpin,
    limit: usize,
) -> io::Result<M> {
    let length = read_length(&mut stream, limit).await?;
    Ok(M::decode(read_exactly(stream, length).await?)?)
}

/// The first half of an asynchronous [`read`]. Neither half is cancel safe.
pub async fn read_length(mut stream: impl AsyncRead + Unpin, limit: usize) -> io::Result<u32> {
    within(stream.read_u32().await?, limit)
}

/// The second half: the body, undecoded.
pub async fn read_exactly(stream: impl AsyncRead + Unpin, length: u32) -> io::Result<Bytes> {
    let mut body = Vec::with_capacity(length as usize);
    stream.take(length.into()).read_to_end(&mut body).await?;
    whole(body, length)
}

fn within(length: u32, limit: usize) -> io::Result<u32> {
    if length as usize > limit {
        let text = format!("a message of {length} bytes is over the limit of {limit}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, text));
    }
    Ok(length)
}

fn whole(body: Vec<u8>, length: u32) -> io::Result<Bytes> {
    if body.len() == length as usize { Ok(body.into()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
