//! What a node tells the leader about itself.

use anyhow::{Context, Result};
use qorum_common::{
    attribute::{Packer, node},
    config::port_of,
    resource,
    size::Size,
};
use qorum_proto::{NodeFacts, NodeLoad, scratch::Kind};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::{scratch, site::Site};

const MIB: u64 = 1 << 20;

pub fn facts(site: &Site) -> Result<NodeFacts> {
    let config = &site.config;
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()).with_memory(ram());
    let system = System::new_with_specifics(wanted).context("cannot read this machine's CPUs and memory")?;
    let total = system.total_memory();
    let reserve = config.reserved_mem.map_or((total / 32).max(512 * MIB).min(total / 4), Size::bytes);

    let vendor = system.cpus().first().map(|cpu| vendor_word(cpu.vendor_id()));
    let (distribution, release) = (System::distribution_id(), System::os_version().unwrap_or_default());
    let mut resources = Packer::default();
    for (name, configured, detected) in [
        (resource::ARCH, &config.arch, "linux".into()),
        (resource::CPU_VENDOR, &config.cpu_vendor, vendor.unwrap_or_default()),
        (resource::OS, &config.os, format!("{distribution}{}", release_word(&distribution, &release))),
        (resource::OSFAMILY, &config.osfamily, family(&distribution, &System::distribution_id_like())),
    ] {
        let value = configured.clone().unwrap_or(detected);
        if !value.is_empty() {
            resources.display(node::RESOURCES_AVAILABLE, name, value);
        }
    }
    if !site.gpus.is_empty() {
        resources.display(node::RESOURCES_AVAILABLE, resource::NGPUS, site.gpus.len());
    }
    for root in &site.scratch {
        let size =
            if root.kind() == Kind::Shm { "True".into() } else { Size::from_bytes(root.bytes).to_string() };
        resources.display(node::RESOURCES_AVAILABLE, scratch::resource_of(root.kind()), size);
    }
    let listen = config.listen();
    let on_every_address = listen.starts_with("0.0.0.0:") || listen.starts_with("[::]:");
    let address = if on_every_address { format!(":{}", port_of(&listen)?) } else { listen };
    Ok(NodeFacts {
        ncpus: config.ncpus.unwrap_or(site.cpus.len() as u32),
        mem_bytes: config.mem.map_or(total.saturating_sub(reserve) / MIB * MIB, Size::bytes),
        physical_cpus: system.cpus().len().try_into()?,
        resources: resources.packed.into(),
        shared_volume: site.scratch.iter().find_map(|root| root.volume.clone()).unwrap_or_default(),
        address: config.address.clone().unwrap_or(address),
        enforced: site.cgroups.describe(!site.gpus.is_empty()),
        ailment: String::new(),
    })
}

fn ram() -> MemoryRefreshKind {
    MemoryRefreshKind::nothing().with_ram()
}

pub fn load() -> Option<NodeLoad> {
    let system = System::new_with_specifics(RefreshKind::nothing().with_memory(ram())).ok()?;
    let load_percent = (100.0 * System::load_average().ok()?.one).round() as u32;
    Some(NodeLoad { load_percent, free_mem_bytes: system.available_memory() })
}

fn vendor_word(id: &str) -> String {
    match id {
        "GenuineIntel" => "intel".into(),
        "AuthenticAMD" => "amd".into(),
        other => other.to_ascii_lowercase().replace(|character: char| !character.is_ascii_alphanumeric(), ""),
    }
}

/// `rocky9` stays the same through its updates, but Ubuntu's 24.04 and 24.10 are different releases.
fn release_word<'a>(distribution: &str, release: &'a str) -> &'a str {
    if distribution == "ubuntu" { release } else { release.split('.').next().unwrap_or_default() }
}

fn family(distribution: &str, like: &[String]) -> String {
    let known = like.iter().map(String::as_str).chain([distribution]).find_map(|name| match name {
        "debian" | "ubuntu" => Some("debian"),
        "rhel" | "fedora" | "centos" => Some("redhat"),
        "suse" | "opensuse" | "sles" => Some("suse"),
        _ => None,
    });
    known.unwrap_or(distribution).into()
}
