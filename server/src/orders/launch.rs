//! What one node is told about a job that it is to run.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use bytes::Bytes;
use qorum_common::{
    attribute::{Key, job},
    environment,
    job_id::JobId,
    resource,
    select::Select,
    staging,
};
use qorum_proto::{HostPath, Launch, OutputFile, Scratch, Share, Staging, scratch};
use qorum_state::{Amounts, ChunkDemand, Job};

use super::{origin_variables, with_index};
use crate::head::Launching;

const DEFAULT_UMASK: u32 = 0o077;
/// The list of resources is one argument of an epilogue, and Linux limits those.
const REQUESTED_BYTES: usize = 64 << 10;

fn text(job: &Job, key: Key) -> &[u8] {
    job.attributes.get(key).unwrap_or_default()
}

fn name(job: &Job) -> &str {
    job.attributes.text(job::NAME).unwrap_or("STDIN")
}

pub fn launch(server: &str, launching: &Launching) -> Launch {
    let Launching { job, node, nodes, .. } = launching;
    let execution = job.execution.as_ref().expect("only a started job is launched");
    let seated = execution.seats.iter().zip(job.class.demand.each_chunk());
    let chunks: Vec<_> = seated.filter(|(seat, _)| seat.node == *node).map(|(_, chunk)| chunk).collect();
    let (id, is_sister) = (job.id.text(false, server), job.first_node() != Some(node));
    let hosts: BTreeSet<&str> = execution.seats.iter().map(|seat| &*seat.node).collect();
    let address = |host: &&str| Some(format!("{host} {}\n", nodes.get(*host)?.facts.as_ref()?.address));
    Launch {
        boot_id: execution.holders.get(node).map(|boot| boot.to_string()).unwrap_or_default(),
        job_variables: variables(server, job, &id, chunks[0], hosts.len()).into(),
        job: id,
        user: job.class.user.to_string(),
        group: text(job, job::GROUP).to_str_lossy().into(),
        submit_host: text(job, job::SUBMIT_HOST).to_str_lossy().into(),
        from_peer: job.attributes.get(job::HOPS).is_some(),
        requested: requested(job),
        has_chosen_group: job.attributes.get(job::GROUP_LIST).is_some(),
        start_folder: Bytes::copy_from_slice(text(job, job::START_FOLDER)),
        starts_in_workdir: job.attributes.resource(job::RESOURCES, resource::WD) == Some(b"True"),
        shells: Bytes::copy_from_slice(text(job, job::SHELLS)),
        walltime_seconds: job.class.walltime,
        kill_delay_seconds: launching.kill_delay_seconds,
        nodefile: execution.seats.iter().flat_map(|seat| [&*seat.node, "\n"]).collect(),
        ranks: job.class.demand.each_chunk().map(|chunk| chunk.ranks as u32).collect(),
        addresses: hosts.iter().filter(|_| hosts.len() > 1).filter_map(address).collect(),
        umask: job
            .attributes
            .text(job::UMASK)
            .and_then(|mask| u32::from_str_radix(mask, 8).ok())
            .unwrap_or(DEFAULT_UMASK),
        has_sandbox: text(job, job::SANDBOX) == b"PRIVATE",
        is_interactive: job.interactive,
        is_sister,
        share: Some(share(job, &chunks, &launching.capacity)),
        ..if is_sister { Launch::default() } else { files(job) }
    }
}

fn requested(job: &Job) -> String {
    let mut list = String::new();
    for entry in job.attributes.iter().filter(|entry| entry.key == job::RESOURCES) {
        if list.len() + entry.value.len() <= REQUESTED_BYTES {
            list.extend([
                if list.is_empty() { "" } else { "," },
                entry.resource,
                "=",
                &entry.value.to_str_lossy(),
            ]);
        }
    }
    list
}

fn variables(server: &str, job: &Job, id: &str, first_chunk: &ChunkDemand, hosts: usize) -> Vec<u8> {
    let threads = first_chunk.threads.to_string();
    let mut variables = origin_variables(job.attributes.packed(), &job.class.queue);
    environment::push(&mut variables, "PBS_JOBID", id);
    environment::push(&mut variables, "PBS_JOBNAME", name(job));
    environment::push(&mut variables, "PBS_QUEUE", &*job.class.queue);
    environment::push(&mut variables, "NCPUS", &threads);
    environment::push(&mut variables, "OMP_NUM_THREADS", &threads);
    environment::push(&mut variables, "PBS_NP", job.class.demand.total.ncpus().to_string());
    environment::push(&mut variables, "PBS_NUM_NODES", hosts.to_string());
    environment::push(&mut variables, "PBS_NUM_PPN", first_chunk.amounts.ncpus().to_string());
    if let Some(account) = job.attributes.get(job::ACCOUNT) {
        environment::push(&mut variables, "PBS_ACCOUNT", account);
    }
    if let Some(index) = job.id.index {
        environment::push(&mut variables, "PBS_ARRAY_ID", JobId::whole(job.id.sequence).text(true, server));
        environment::push(&mut variables, "PBS_ARRAY_INDEX", index.to_string());
        environment::push(&mut variables, "PBS_ARRAYID", index.to_string());
    }
    variables
}

fn share(job: &Job, chunks: &[&ChunkDemand], capacity: &Amounts) -> Share {
    let asked = chunks.iter().fold(Amounts::default(), |sum, chunk| sum + &chunk.amounts);
    let limit = |name| job.attributes.amount(job::RESOURCES, name);
    let is_whole_node = job.class.demand.place.exclusive;
    let ncpus = if is_whole_node { capacity.ncpus().max(asked.ncpus()) } else { asked.ncpus() };
    let has_mem = chunks.iter().any(|chunk| chunk.has_mem) && !is_whole_node;
    let mem_bytes = if has_mem { asked.get(resource::MEM) } else { capacity.get(resource::MEM) };

    let wants_shm =
        chunks.iter().flat_map(|chunk| &chunk.properties).any(|it| it.resource.name == resource::SCRATCH_SHM);
    let scratch = [
        (scratch::Kind::Shm, if wants_shm { mem_bytes.max(1) } else { 0 }),
        (scratch::Kind::Ssd, asked.get(resource::SCRATCH_SSD)),
        (scratch::Kind::Local, asked.get(resource::SCRATCH_LOCAL)),
        // All of the job's nodes have the one folder.
        (
            scratch::Kind::Shared,
            if asked.shared_scratch() > 0 { job.class.demand.total.shared_scratch() } else { 0 },
        ),
    ];
    let scratch = scratch.into_iter().filter(|(_, bytes)| *bytes > 0);
    Share {
        ncpus: ncpus.try_into().unwrap_or(u32::MAX),
        node_ncpus: capacity.ncpus().try_into().unwrap_or(u32::MAX),
        mem_bytes,
        is_default_mem: has_mem && limit(resource::PMEM).is_none() && !names_memory(job),
        ngpus: asked.get(resource::NGPUS).try_into().unwrap_or(u32::MAX),
        vmem_bytes: chunks.iter().try_fold(0_u64, |sum, chunk| Some(sum.saturating_add(chunk.vmem?))),
        pmem_bytes: limit(resource::PMEM),
        pvmem_bytes: limit(resource::PVMEM),
        cput_seconds: limit(resource::CPUT),
        scratch: scratch.map(|(kind, bytes)| Scratch { kind: kind.into(), bytes }).collect(),
    }
}

fn names_memory(job: &Job) -> bool {
    let select = job.attributes.resource(job::RESOURCES, resource::SELECT).unwrap_or_default();
    let chunks = select.to_str_lossy().parse::<Select>().map(|select| select.0).unwrap_or_default();
    chunks.iter().any(|chunk| chunk.get(resource::MEM).or(chunk.get(resource::VMEM)).is_some())
}

/// The part of a Launch that says where output and staged files go.
pub fn files(job: &Job) -> Launch {
    let host_path = |host: &[u8], path: &[u8]| HostPath {
        host: if host == b"localhost" { text(job, job::SUBMIT_HOST) } else { host }.to_str_lossy().into(),
        path: with_index(path, job.id.index).into(),
    };
    let output = |key, letter: u8, joined: &[u8]| {
        let (host, path) = text(job, key).split_once_str(":")?;
        let keep = text(job, job::KEEP_FILES);
        let destination = if keep.contains(&letter) && !keep.contains(&b'd') {
            let index = job.id.index.map(|index| format!(".{index}")).unwrap_or_default();
            host_path(
                b"",
                format!("{}.{}{}{index}", name(job), char::from(letter), job.id.sequence).as_bytes(),
            )
        } else {
            host_path(host, path)
        };
        (text(job, job::JOIN) != joined && !job.interactive).then_some(OutputFile {
            destination: Some(destination),
            is_direct: keep.contains(&letter),
            is_dropped_on_success: text(job, job::REMOVE_FILES).contains(&letter),
        })
    };
    let staged = |key| {
        let items = job.attributes.get(key).and_then(|list| staging::parse(list).ok()).unwrap_or_default();
        let staging = |item: staging::Item| Staging {
            local: with_index(item.local, job.id.index).into(),
            remote: Some(host_path(item.host.as_bytes(), item.remote)),
        };
        items.into_iter().map(staging).collect()
    };
    Launch {
        output: output(job::OUTPUT_PATH, b'o', b"eo"),
        errors: output(job::ERROR_PATH, b'e', b"oe"),
        stage_in: staged(job::STAGE_IN),
        stage_out: staged(job::STAGE_OUT),
        ..Launch::default()
    }
}
