//! Every message that Qorum sends or stores, generated from the files in `qorum/`.
//!
//! Messages only gain fields and variants. A field number is never reused.

#![allow(clippy::large_enum_variant, reason = "the large variants are the common ones")]

mod caller;
mod cluster;
mod usage;

tonic::include_proto!("qorum");
