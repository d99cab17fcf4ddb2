//! Seven hosts, set up as an administrator would. Each has a `/home` of its own, and knows the others by name.

use std::{ops::Deref, thread};

use crate::{
    Sandbox, eventually,
    faults::SERVERS,
    network::Network,
    show_logs,
    site::{clear_away, daemon_of, folders_of, login_sandbox, role_of},
};

pub const HOSTS: [&str; 7] = ["head1", "head2", "witness", "login", "node1", "node2", "node3"];
pub const NODES: [&str; 3] = ["node1", "node2", "node3"];
const PORT: u16 = 15001;
/// Picks out the packets of a call to a server, for nftables.
pub const TO_SERVER: &str = "tcp dport 15001";

/// Its sandbox has the PBS commands, which go through the login host. Each host has a folder in it.
pub struct Hosts {
    pub network: Network,
    sandbox: Sandbox,
}

impl Deref for Hosts {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Hosts {
    pub fn set_up() -> Self {
        let sandbox = login_sandbox();
        let site = Self { network: Network::new(&sandbox, &HOSTS), sandbox };
        let names: String =
            HOSTS.iter().map(|host| format!("{} {host}\n", site.network.address(host))).collect();
        site.write("hosts", format!("127.0.0.1 localhost\n{names}"));
        // Where every user can run it.
        site.ok("cp --remove-destination $(readlink .bin/qorum) .bin/qorum && find .bin -type l -exec ln -sf qorum {} \\;");
        HOSTS.into_iter().for_each(|host| site.add(host));
        for setting in ["acl_roots = root@login", "managers = root@login", "node_fail_requeue = 7"] {
            site.ok(&format!("QORUM_SOCKET=head1/run/relay.sock qmgr -c 'set server {setting}'"));
        }
        site.await_whole();
        eventually("every node is up", || {
            site.ok("pbsnodes -a").matches("state = free").count() == NODES.len()
        });
        site
    }

    fn add(&self, host: &str) {
        let home = "mount -t tmpfs -o mode=755,size=64m home /home && install -d -o alice /home/alice";
        self.network.on(host, &format!("{home} && mount --bind hosts /etc/hosts"));
        // By this, MPI tells one machine from another.
        let boot_id = "/proc/sys/kernel/random/boot_id";
        let own =
            format!("cat /proc/sys/kernel/random/uuid >{host}.boot && mount --bind {host}.boot {boot_id}");
        self.network.on(host, &format!("{own} && mount -t tmpfs -o size=256m shm /dev/shm"));
        let mut options = folders_of(host);
        if SERVERS.contains(&host) {
            options += &format!(" --address {}:{PORT}", self.network.address(host));
        }
        if host == "head1" {
            self.network.on(host, &format!("qorum init {options}"));
        } else {
            let invite = format!("qorum invite {} {host} --config head1/qorum.toml", role_of(host));
            self.write("token", self.network.on("head1", &invite));
            self.network.on(host, &format!("qorum join - {options} <token"));
        }
        if NODES.contains(&host) {
            self.ok(&format!(r#"printf '[node]\nncpus = 3\nmem = "8gb"\n' >>{host}/qorum.toml"#));
        }
        self.start(host);
        eventually("the daemon listens", || self.path(host).join("run/relay.sock").exists());
    }

    pub fn start(&self, host: &str) {
        let daemon = format!("qorum {} --config {host}/qorum.toml", daemon_of(host));
        self.network.on(host, &format!("setsid {daemon} </dev/null &>>{host}/log & echo $! >{host}/pid"));
    }

    /// It fails if the daemon has died by itself.
    pub fn signal(&self, host: &str, signal: &str) {
        self.network.on(host, &format!("kill -{signal} $(<{host}/pid)"));
    }

    pub fn kill(&self, host: &str) {
        self.signal(host, "KILL");
        self.network.on(host, &format!("while [ -e /proc/$(<{host}/pid) ]; do sleep 0.01; done"));
    }

    pub fn assert_all_running(&self) {
        HOSTS.into_iter().for_each(|host| self.signal(host, "0"));
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        clear_away(&self.sandbox);
        if thread::panicking() {
            show_logs(&self.path(""));
        }
    }
}
