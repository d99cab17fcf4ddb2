//! Varied jobs: hundreds of users, each with a few of thousands of requests, and some dependencies.

use bytes::Bytes;
use fastrand::Rng;
use prost::Message;
use qorum_common::environment;
use qorum_proto::{Forwarded, Program, Request, Setting, Submit, request::Body};

const USERS: u32 = 300;
const SHAPES_PER_USER: u32 = 10;
const ENVIRONMENT_BYTES: usize = 4096;
const ONE_DEPENDS_IN: u32 = 50;

#[derive(Clone, Copy, Default)]
pub struct Kind {
    /// Each job has a script and an environment of its own.
    pub is_distinct: bool,
    /// Each takes one CPU, so that any end makes room for any other.
    pub is_serial: bool,
}

pub struct Workload {
    kind: Kind,
    random: Rng,
    environment: Bytes,
}

impl Workload {
    pub fn new(kind: Kind, seed: u64) -> Self {
        let (mut random, mut variables) = (Rng::with_seed(0), Vec::new());
        while variables.len() < ENVIRONMENT_BYTES {
            let value: String = (0..random.usize(10..120)).map(|_| random.alphanumeric()).collect();
            environment::push(&mut variables, format!("VARIABLE_{}", random.u16(..)), value);
        }
        Self { kind, random: Rng::with_seed(seed), environment: variables.into() }
    }

    /// `earlier` is the id of a job that this one may depend on.
    pub fn next(&mut self, earlier: &str) -> Forwarded {
        let (user, id) = (self.random.u32(..USERS), self.random.u64(..));
        let mut shape = Rng::with_seed((user * SHAPES_PER_USER + self.random.u32(..SHAPES_PER_USER)).into());
        let ncpus = if self.kind.is_serial { 1 } else { 1 << shape.u32(..3) };
        let setting = |attribute: &str, resource: &str, value: String| Setting {
            attribute: attribute.into(),
            resource: resource.into(),
            value: value.into(),
            ..Setting::default()
        };
        let mut settings = vec![
            setting("Job_Name", "", format!("sample-{}", id % 100_000)),
            setting("Resource_List", "select", format!("1:ncpus={ncpus}:mem={}mb", 100 * shape.u32(1..20))),
            setting("Resource_List", "walltime", (600 * shape.u32(1..300)).to_string()),
        ];
        if !earlier.is_empty() && self.random.u32(..ONE_DEPENDS_IN) == 0 {
            settings.push(setting("depend", "", format!("afterany:{earlier}")));
        }
        let (mut variables, sample) = (self.environment.to_vec(), if self.kind.is_distinct { id } else { 0 });
        environment::push(&mut variables, "SAMPLE", sample.to_string());
        let script = format!(
            "#!/bin/bash\nmodule load aligner\ncd $PBS_O_WORKDIR\nalign --in {sample}.fq --out {sample}.bam\n"
        );
        let name = format!("user{user}");
        let submit = Submit {
            settings,
            program: Some(Program { script: script.into(), ..Program::default() }),
            environment: variables.into(),
            workdir: format!("/home/{name}/project").into(),
            ..Submit::default()
        };
        let request = Request { id, body: Some(Body::Submit(submit)), ..Request::default() };
        let group = format!("group{}", user % 20);
        Forwarded {
            uid: 10_000 + user,
            user: name,
            groups: group.clone(),
            group,
            request: request.encode_to_vec().into(),
        }
    }
}
