//! Compiles the `.proto` files with protox, so that building needs no `protoc`.

use std::{error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let mut files =
        fs::read_dir("qorum")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    println!("cargo:rerun-if-changed=qorum");
    let mut config = tonic_prost_build::configure().bytes(".").btree_map(".");
    for shown in ["Outlook", "Priority", "Estimate", "RuledOut", "Advice", "Fairshare", "Gap"] {
        config = config.message_attribute(format!(".qorum.{shown}"), "#[derive(serde::Serialize)]");
    }
    config.compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
