//! Gathers rows into encoded Replies.

use std::time::{Duration, Instant};

use bytes::Bytes;
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint, encoded_len_varint},
};
use qorum_common::attribute::server;
use qorum_proto::{Refusal, Reply};
use qorum_state::{Refusals, State};

use super::Stop;

const PAGE_BYTES: usize = 96 << 10;
/// A search that finds little still shows signs of life.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
const SKIPS_BETWEEN_LOOKS: u32 = 4096;
/// Field numbers in `requests.proto`.
const REPLY_ROWS: u32 = 3;
const ROW_NAME: u32 = 1;
const ROW_ATTRIBUTES: u32 = 2;

pub struct Pages<'a> {
    state: &'a State,
    send: &'a mut dyn FnMut(Bytes) -> bool,
    page: Vec<u8>,
    pub refusals: Refusals,
    skipped: u32,
    last_sent: Instant,
}

impl<'a> Pages<'a> {
    pub fn new(state: &'a State, send: &'a mut dyn FnMut(Bytes) -> bool) -> Self {
        Self {
            state,
            send,
            page: Vec::new(),
            refusals: Refusals::default(),
            skipped: 0,
            last_sent: Instant::now(),
        }
    }

    /// Encoded in place, since building a `Row` for each job would cost more than all else.
    pub fn row(&mut self, name: &str, attributes: &[u8]) -> Result<(), Stop> {
        let fields = [(ROW_NAME, name.as_bytes()), (ROW_ATTRIBUTES, attributes)];
        let length: usize =
            fields.iter().map(|(_, bytes)| 1 + encoded_len_varint(bytes.len() as u64) + bytes.len()).sum();
        encode_key(REPLY_ROWS, WireType::LengthDelimited, &mut self.page);
        encode_varint(length as u64, &mut self.page);
        for (number, bytes) in fields {
            encode_key(number, WireType::LengthDelimited, &mut self.page);
            encode_varint(bytes.len() as u64, &mut self.page);
            self.page.extend_from_slice(bytes);
        }
        if self.page.len() >= PAGE_BYTES {
            self.send(Reply::default())?;
            self.page.reserve(PAGE_BYTES + PAGE_BYTES / 8);
        }
        Ok(())
    }

    /// A row was looked at and left out.
    pub fn skip(&mut self) -> Result<(), Stop> {
        self.skipped = (self.skipped + 1) % SKIPS_BETWEEN_LOOKS;
        if self.skipped == 0 && self.last_sent.elapsed() > LONGEST_SILENCE {
            self.send(Reply::default())?;
        }
        Ok(())
    }

    pub fn finish(mut self, refusal: Option<Refusal>) {
        let mut refusals = std::mem::take(&mut self.refusals.0);
        refusals.extend(refusal);
        let _ = self.send(Reply { refusals, last: true, ..Reply::default() });
    }

    fn send(&mut self, rest: Reply) -> Result<(), Stop> {
        let server_comment =
            Bytes::copy_from_slice(self.state.attributes.get(server::COMMENT).unwrap_or_default());
        let numbers = self.state.catalogue.of_site().filter(|resource| resource.kind.is_bare_number());
        let numeric_resources = numbers.map(|resource| resource.name.to_string()).collect();
        Reply { server: self.state.name().to_owned(), server_comment, numeric_resources, ..rest }
            .encode(&mut self.page)
            .expect("a Vec has room");
        let sent = (self.send)(std::mem::take(&mut self.page).into());
        self.last_sent = Instant::now();
        if sent { Ok(()) } else { Err(Stop::ReaderLeft) }
    }
}
