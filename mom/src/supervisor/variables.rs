//! A job's environment.

use std::{borrow::Cow, collections::BTreeMap, ffi::CString, ffi::NulError, path::Path};

use qorum_common::{
    config::{DEFAULT_SERVER_VARIABLE, JOB_FOLDER_VARIABLE, SERVER_VARIABLE, SOCKET_VARIABLE},
    environment,
};
use qorum_proto::scratch::Kind;

use super::{command_line::bytes, job::Job};
use crate::{cgroup::Controller, site::Site};

const DEFAULT_PATH: &[u8] = b"/usr/local/bin:/usr/bin:/bin";
/// `qsub -V` submits these from another job or a workstation, and they would mislead here.
const NEVER_INHERITED: [&[u8]; 10] = [
    DEFAULT_SERVER_VARIABLE.as_bytes(),
    b"PBS_ARRAYID",
    b"PBS_ARRAY_ID",
    b"PBS_ARRAY_INDEX",
    b"SCRATCHDIR",
    b"SCRATCH_TYPE",
    b"SCRATCH_VOLUME",
    b"HIP_VISIBLE_DEVICES",
    b"GPU_DEVICE_ORDINAL",
    b"OMPI_MCA_orte_default_hostfile",
];
/// How Open MPI 4 and 5, MPICH and Intel MPI are told what to use in place of ssh.
const LAUNCHER_PROGRAMS: [&str; 4] =
    ["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"];
const LAUNCHER_KINDS: [&str; 2] = ["HYDRA_LAUNCHER", "I_MPI_HYDRA_BOOTSTRAP"];

/// MPICH gives every rank the first node's variables. Where the other GPUs are denied, a job's own are
/// numbered from 0 on each node.
fn visible_gpus(site: &Site, job: &Job) -> String {
    let by_number = !job.launch.addresses.is_empty() && site.cgroups.has(Controller::Devices);
    let name = |(number, at): (usize, &usize)| {
        if by_number { number.to_string() } else { site.gpus[*at].uuid.clone() }
    };
    job.gpus.iter().enumerate().map(name).collect::<Vec<_>>().join(",")
}

pub struct Variables<'a>(BTreeMap<&'a [u8], Cow<'a, [u8]>>);

impl<'a> Variables<'a> {
    pub fn new(site: &'a Site, job: &'a Job, nodefile: &Path) -> Self {
        let mut variables = Self(BTreeMap::new());
        variables.set("PATH", DEFAULT_PATH);
        variables.guide_mpi(site, job, nodefile);
        let of_site = site.config.environment.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let submitted =
            environment::variables(&job.submitted).filter(|(name, _)| !NEVER_INHERITED.contains(name));
        let given = of_site.chain(submitted).chain(environment::variables(&job.launch.job_variables));
        variables.0.extend(given.map(|(name, value)| (name, Cow::Borrowed(value))));

        let (account, is_interactive) = (&job.account, job.launch.is_interactive);
        variables.set("HOME", bytes(&account.home));
        variables.set("USER", account.name.as_bytes());
        variables.set("LOGNAME", account.name.as_bytes());
        variables.set("SHELL", bytes(&job.shell));
        variables.set("ENVIRONMENT", if is_interactive { "INTERACTIVE" } else { "BATCH" }.as_bytes());
        variables
            .set("PBS_ENVIRONMENT", if is_interactive { "PBS_INTERACTIVE" } else { "PBS_BATCH" }.as_bytes());
        variables.set(SERVER_VARIABLE, job.launch.job.split_once('.').unwrap_or_default().1.as_bytes());
        variables.set("PBS_NODENUM", &b"0"[..]);
        variables.set("PBS_TASKNUM", &b"1"[..]);
        variables.set("PBS_JOBDIR", bytes(&job.jobdir));
        variables.set("PBS_NODEFILE", bytes(nodefile).to_vec());
        variables.set(JOB_FOLDER_VARIABLE, bytes(nodefile.parent().unwrap_or(nodefile)).to_vec());
        variables.set("TMPDIR", bytes(&job.tmpdir));
        variables.set(SOCKET_VARIABLE, bytes(&site.job_socket()).to_vec());
        let gpus = visible_gpus(site, job);
        for name in ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"] {
            match gpus.is_empty() && job.share.ngpus > 0 {
                // The node could not tell its GPUs apart, so hiding them all would be wrong too.
                true => drop(variables.0.remove(name.as_bytes())),
                false => variables.set(name, gpus.clone().into_bytes()),
            }
        }
        if let Some(scratch) = job.scratch.first() {
            let kind = match scratch.root.kind() {
                Kind::Local => "local",
                Kind::Ssd => "ssd",
                Kind::Shared => "shared",
                Kind::Shm => "shm",
            };
            variables.set("SCRATCHDIR", bytes(&scratch.path));
            variables.set("SCRATCH_TYPE", kind.as_bytes());
            variables.set("SCRATCH_VOLUME", scratch.bytes.to_string().into_bytes());
        }
        variables
    }

    /// What was submitted wins over these.
    fn guide_mpi(&mut self, site: &Site, job: &Job, nodefile: &Path) {
        let remote_shell = site.remote_shell();
        LAUNCHER_PROGRAMS.into_iter().for_each(|name| self.set(name, bytes(&remote_shell).to_vec()));
        LAUNCHER_KINDS.into_iter().for_each(|name| self.set(name, &b"rsh"[..]));
        self.set("OMPI_MCA_orte_default_hostfile", bytes(nodefile).to_vec());
        // Open MPI would give a node that is listed once a rank for each of its cores.
        self.set("OMPI_MCA_orte_set_default_slots", &b"1"[..]);
        // Open MPI would bind the ranks of every such job to the machine's first cores.
        if job.cpus.is_empty() || job.needs_affinity {
            self.set("OMPI_MCA_hwloc_base_binding_policy", &b"none"[..]);
            self.set("PRTE_MCA_hwloc_default_binding_policy", &b"none"[..]);
        }
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<Cow<'a, [u8]>>) {
        self.0.insert(name.as_bytes(), value.into());
    }

    pub fn path(&self) -> &[u8] {
        &self.0[&b"PATH"[..]]
    }

    pub fn put_first_on_path(&mut self, folder: &Path) {
        self.set("PATH", [bytes(folder), b":", self.path()].concat());
    }

    pub fn to_c_strings(&self) -> Result<Vec<CString>, NulError> {
        let item = |(name, value): (&&[u8], &Cow<[u8]>)| {
            let mut item = Vec::with_capacity(name.len() + value.len() + "=\0".len());
            [name, &b"="[..], value].iter().for_each(|part| item.extend_from_slice(part));
            CString::new(item)
        };
        self.0.iter().map(item).collect()
    }
}

#[cfg(test)]
mod tests {
    use qorum_common::{
        job_id::{JobId, Run},
        owner::{Account, Owner},
    };
    use qorum_proto::Launch;

    use super::*;

    fn values(submitted: &'static str, from_server: &'static str, name: &str) -> Vec<String> {
        let owner = Owner::new(1000, 1000, []);
        let account =
            Account { name: "ana".into(), home: "/home/ana".into(), shell: "/bin/sh".into(), owner };
        let launch = Launch { job_variables: from_server.into(), ..Launch::default() };
        let run = Run { job: JobId::whole(1), number: 1 };
        let job = Job::new(run, launch, submitted.into(), account, "/bin/sh".into(), "/x".into());
        let items = Variables::new(&Site::default(), &job, Path::new("/x")).to_c_strings().unwrap();
        let value =
            |item: &CString| Some(item.to_str().ok()?.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        items.iter().filter_map(value).collect()
    }

    #[test]
    fn what_describes_this_job_wins_over_what_was_submitted() {
        assert_eq!(values("HOME=/elsewhere\0", "", "HOME"), ["/home/ana"]);
        assert_eq!(values("PBS_JOBID=1.head\0", "PBS_JOBID=2.head\0", "PBS_JOBID"), ["2.head"]);
        assert_eq!(values("CUDA_VISIBLE_DEVICES=0\0", "", "CUDA_VISIBLE_DEVICES"), [""]);
        assert!(values("PBS_ARRAY_INDEX=4\0", "", "PBS_ARRAY_INDEX").is_empty());
        assert!(values("SCRATCHDIR=/old\0", "", "SCRATCHDIR").is_empty());
    }

    #[test]
    fn other_submitted_variables_arrive_as_they_are() {
        assert_eq!(values("PATH=/mine\0", "", "PATH"), ["/mine"]);
        assert_eq!(values("HYDRA_LAUNCHER=fork\0", "", "HYDRA_LAUNCHER"), ["fork"]);
        assert_eq!(values("BASH_FUNC_f%%=() { a=b\n}\0", "", "BASH_FUNC_f%%"), ["() { a=b\n}"]);
    }
}
