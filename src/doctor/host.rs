//! The checks that need nothing but this host.

use std::{
    io::ErrorKind,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::Path,
};

use qorum_common::{
    clock,
    identity::{Authority, Role},
    resource,
};
use qorum_mom::{Equipment, Room};

use super::{Finding, Patient, fault, ok, warning};
use crate::{
    daemon::Kind,
    site::{local_time, status::free_space},
};

/// About where a server refuses new jobs.
const LEAST_FREE_BYTES: u64 = 128 << 20;

pub fn certificate(Patient { config, credentials, .. }: &Patient) -> Vec<Finding> {
    let (certificate, dir) = (&credentials.certificate, config.tls_dir());
    let (role, host, until) =
        (certificate.identity.role, &certificate.identity.host, local_time(certificate.expires));
    let mut findings = vec![match role {
        _ if clock::now() < certificate.overdue_at() => {
            ok("certificate", format!("{role} {host}, good until {until}"))
        }
        _ if !certificate.has_expired() => warning(
            "certificate",
            format!("it ends at {until}, and should have been renewed by now"),
            "keep the daemon running and within reach of a head, and it renews it",
        ),
        Role::Head => {
            fault("certificate", format!("it ended at {until}"), "start the server, which renews its own")
        }
        _ => fault(
            "certificate",
            format!("it ended at {until}"),
            format!(
                "give `qorum join` here a token from `qorum invite {role} {host}`, and restart the daemon"
            ),
        ),
    }];
    if dir.metadata().is_ok_and(|dir| dir.permissions().mode() & 0o077 != 0) {
        let mend = format!("chmod -R go= {}", dir.display());
        findings.push(fault("certificate", format!("other users can enter {}", dir.display()), mend));
    }
    if role == Role::Head && !matches!(Authority::load(&dir, credentials), Ok(Some(_))) {
        let mend = format!("give `qorum join` here a token from `qorum invite head {host}` on another head");
        findings.push(fault(
            "certificate",
            "this head lacks the CA's key, so it can renew no certificate",
            mend,
        ));
    }
    findings
}

pub fn is_running(patient: &Patient) -> bool {
    UnixStream::connect(patient.config.socket()).is_ok()
}

pub fn daemon(patient: &Patient) -> Vec<Finding> {
    let (config, name) = (&patient.config, patient.kind().subcommand());
    if is_running(patient) {
        return vec![ok("daemon", format!("qorum {name} answers at {}", config.socket().display()))];
    }
    let mend = format!("systemctl start qorum-{name}; if it fails, `journalctl -u qorum-{name}` says why");
    let mut findings = vec![fault("daemon", format!("qorum {name} is not running"), mend)];
    let (key, address) = match patient.kind() {
        Kind::Server => ("server.listen", config.server.listen.clone()),
        Kind::Mom => ("node.listen", config.node.listen()),
        Kind::Login => return findings,
    };
    if let Err(error) = TcpListener::bind(&address) {
        let mend = match error.kind() {
            ErrorKind::AddrInUse => {
                format!("stop what `ss -ltnp` shows there, such as another PBS, or change `{key}`")
            }
            _ => format!("give `{key}` an address of this host"),
        };
        findings.push(fault("port", format!("it cannot listen on {address}: {error}"), mend));
    }
    findings
}

fn equipment(patient: &Patient) -> Option<Equipment> {
    Equipment::load(&patient.config).ok().filter(|_| patient.kind() == Kind::Mom)
}

pub fn cgroups(patient: &Patient) -> Vec<Finding> {
    let Some(Equipment { enforced, missing_controllers: missing, .. }) = equipment(patient) else {
        let unknown = warning(
            "cgroups",
            "unknown, as is scratch, until the MOM has started",
            "start it, and ask again",
        );
        return Vec::from_iter((patient.kind() == Kind::Mom).then_some(unknown));
    };
    if missing.is_empty() || patient.config.node.cgroups == Some(false) {
        return vec![ok("cgroups", enforced)];
    }
    let mend = "run the MOM as root by its systemd unit, or give it a delegated `node.cgroup_root`; \
                some kernels need cgroup_enable=memory swapaccount=1 on their command line";
    vec![warning("cgroups", format!("jobs run without {}: {enforced}", missing.join(", ")), mend)]
}

pub fn scratch(patient: &Patient) -> Vec<Finding> {
    let Some(Equipment { scratch: offered, .. }) = equipment(patient) else { return Vec::new() };
    let node = &patient.config.node;
    let kinds = [
        (resource::SCRATCH_LOCAL, &node.scratch_local),
        (resource::SCRATCH_SSD, &node.scratch_ssd),
        (resource::SCRATCH_SHARED, &node.scratch_shared),
        (resource::SCRATCH_SHM, &node.scratch_shm),
    ];
    let findings = kinds.into_iter().filter_map(|(name, set)| {
        let wanted = set.as_ref().filter(|set| set.size.is_none_or(|size| size.bytes() > 0));
        let root = wanted.and_then(|wanted| wanted.root.as_ref());
        match offered.iter().find(|(kind, _)| *kind == name) {
            Some((_, path)) if root.is_none_or(|root| root == path) => Some(room("scratch", name, path)),
            _ => wanted.map(|_| {
                let place = root.map_or("its usual root".into(), |root| root.display().to_string());
                let mend = "make that a folder that the MOM's user owns and can write, and restart the MOM";
                fault("scratch", format!("{name} is set, but the MOM does not offer it in {place}"), mend)
            }),
        }
    });
    findings.collect()
}

pub fn disk(patient: &Patient) -> Vec<Finding> {
    let mut places = vec![("data_dir", patient.config.data_dir.clone())];
    places.extend(equipment(patient).map(|node| ("tmp_dir", node.tmp_dir)));
    places.extend(is_running(patient).then(|| ("run_dir", patient.config.run_dir.clone())));
    places.iter().map(|(name, path)| room("disk", name, path)).collect()
}

fn room(subject: &'static str, name: &str, path: &Path) -> Finding {
    let place = format!("{name} in {}", path.display());
    let room = match Room::at(path) {
        Ok(room) => room,
        Err(error) => {
            return fault(
                subject,
                format!("{place}: {error}"),
                "mount it or make it, and restart the daemon",
            );
        }
    };
    let found =
        format!("{place} has {} free of {}", free_space(room.free_bytes), free_space(room.total_bytes));
    let mend = "free some space there, or move it to a larger file system";
    if room.free_files == Some(0) {
        fault(subject, format!("{place} is out of inodes"), mend)
    } else if room.free_bytes < LEAST_FREE_BYTES.min(room.total_bytes / 16) {
        fault(subject, found, mend)
    } else if room.is_short() {
        warning(subject, found, mend)
    } else {
        ok(subject, found)
    }
}
