//! Hosts on a switch that can drop packets. Each has its own namespaces, so none can reach this machine's
//! network, and its processes end with it. It needs root, iproute2 and nftables.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use crate::Sandbox;

/// The first process of a host. It reaps orphans, and ends with its input even if the test is killed.
const INIT: &str = "echo $0 >/proc/sys/kernel/hostname && echo up && cat; exit";

struct Namespaces(Child);

pub struct Network {
    sandbox: Sandbox,
    switch: Namespaces,
    hosts: BTreeMap<&'static str, (Namespaces, String)>,
}

/// Packets that the switch drops.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub from: &'static str,
    pub to: &'static str,
    /// A further condition, in the words of nftables.
    pub only: &'static str,
}

impl Namespaces {
    fn new(sandbox: &Sandbox, name: &str) -> Self {
        let mut command = sandbox.command("unshare");
        command.args(["--net", "--uts", "--pid", "--fork", "--mount-proc", "bash", "-c", INIT, name]);
        let mut made = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        BufReader::new(made.0.stdout.take().unwrap()).lines().next().expect("this test needs root").unwrap();
        made
    }

    /// A command line that runs a line of bash inside. The line has no single quote.
    fn enter(&self, line: &str) -> String {
        let pid = self.0.id();
        format!(
            "nsenter -t {pid} --net --uts --mount --wd --pid=/proc/{pid}/ns/pid_for_children bash -c '{line}'"
        )
    }

    /// The same with only its network, so that processes outside can be named.
    fn configure(&self, line: &str) -> String {
        format!("nsenter -t {} --net bash -c '{line}'", self.0.id())
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}

impl Network {
    pub fn new(sandbox: &Sandbox, names: &[&'static str]) -> Self {
        let switch = Namespaces::new(sandbox, "switch");
        sandbox.ok(&switch.configure("ip link add switch up type bridge"));
        let hosts = names.iter().zip(1..).map(|(name, number)| {
            let (host, address) = (Namespaces::new(sandbox, name), format!("10.77.0.{number}"));
            sandbox.ok(&switch.configure(&format!(
                "ip link add port{number} up master switch type veth peer name eth0 netns {}",
                host.0.id()
            )));
            sandbox.ok(&host.configure(&format!(
                "ip address add {address}/24 dev eth0 && ip link set eth0 up && ip link set lo up"
            )));
            (*name, (host, address))
        });
        Self { sandbox: sandbox.clone(), hosts: hosts.collect(), switch }
    }

    pub fn address(&self, host: &str) -> &str {
        &self.hosts[host].1
    }

    /// Runs a line of bash on a host. It must succeed, and have no single quote.
    #[track_caller]
    pub fn on(&self, host: &str, line: &str) -> String {
        self.sandbox.ok(&self.hosts[host].0.enter(line))
    }

    /// Replaces all earlier cuts, in one step.
    pub fn cut(&self, cuts: &[Cut]) {
        let rule = |cut: &Cut| {
            format!(
                "ip saddr {} ip daddr {} {} drop\n",
                self.address(cut.from),
                self.address(cut.to),
                cut.only
            )
        };
        let rules: String = cuts.iter().map(rule).collect();
        let chain = format!("chain cuts {{\ntype filter hook forward priority 0\n{rules}}}");
        let table = "table bridge faults";
        self.sandbox.write("cuts.nft", format!("{table}\ndelete {table}\n{table} {{\n{chain}\n}}\n"));
        self.sandbox.ok(&self.switch.configure("nft -f cuts.nft"));
    }
}
