//! Link settings that shorten the program's start, which is most of what a command costs.

use std::env;

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|env| env == "gnu") {
        // One shared library fewer to find and map.
        println!("cargo:rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
        // Otherwise each start relocates the tables of every daemon. The heap, the stack and the C
        // library are still placed at random.
        println!("cargo:rustc-link-arg-bins=-no-pie");
    }
}
