//! Every message that Qorum sends or stores, generated from the files in `qorum/`.
//!
//! Messages only gain fields and variants. A field number is never reused.

tonic::include_proto!("qorum");
