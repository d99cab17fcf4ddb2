//! Decodes a user's request at a bounded cost. An empty item takes two bytes to send and a hundred to hold,
//! so a limit on size alone would let one request take gigabytes, and stall the server into an election.

use bytes::{Buf, Bytes};
use prost::Message;
use qorum_common::limits;
use qorum_proto::Request;
use tonic::Status;

/// An item takes up to three: its tag, its length and its value.
const MOST_READS: usize = 4 * limits::OPERANDS;

/// It seems to end once it has been read from too often.
struct Metered {
    bytes: Bytes,
    reads: usize,
}

impl Buf for Metered {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.reads += 1;
        if self.reads > MOST_READS {
            self.bytes.clear();
        }
    }

    /// Shares a script, where the default would copy it.
    fn copy_to_bytes(&mut self, length: usize) -> Bytes {
        self.bytes.split_to(length)
    }
}

pub fn decode(bytes: Bytes) -> Result<Request, Status> {
    let mut metered = Metered { bytes, reads: 0 };
    match Request::decode(&mut metered) {
        _ if metered.reads > MOST_READS => Err(Status::invalid_argument("the request has too many items")),
        decoded => decoded.map_err(|error| Status::invalid_argument(error.to_string())),
    }
}
