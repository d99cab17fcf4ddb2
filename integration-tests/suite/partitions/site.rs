//! Seven hosts, set up as an administrator would.

use std::{ops::Deref, thread};

use qorum_integration_tests::{Sandbox, eventually, faults::SERVERS, network::Network, show_logs};

pub const HOSTS: [&str; 7] = ["head1", "head2", "witness", "login", "node1", "node2", "node3"];
pub const NODES: [&str; 3] = ["node1", "node2", "node3"];
const PORT: u16 = 15001;
/// Picks out the packets of a call to a server, for nftables.
pub const TO_SERVER: &str = "tcp dport 15001";

/// Its sandbox has the PBS commands, which go through the login host. Each host has a folder in it.
pub struct Site {
    pub network: Network,
    sandbox: Sandbox,
}

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

fn role_and_daemon(host: &str) -> (&str, &str) {
    match host.trim_end_matches(char::is_numeric) {
        "node" => ("node", "mom"),
        "login" => ("login", "login"),
        role => (role, "server"),
    }
}

impl Site {
    pub fn set_up() -> Self {
        let sandbox = Sandbox::default();
        let socket = sandbox.path("login/run/relay.sock");
        let sandbox = sandbox.with_variable("QORUM_SOCKET", socket.to_str().unwrap());
        sandbox.ok(
            "for command in qsub qstat qdel qrls qselect qmgr pbsnodes; do ln -s qorum .bin/$command; done",
        );
        let site = Self { network: Network::new(&sandbox, &HOSTS), sandbox };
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
        let mut options = format!("--config {host}/qorum.toml --data-dir {host}/data --run-dir {host}/run");
        if SERVERS.contains(&host) {
            options += &format!(" --address {}:{PORT}", self.network.address(host));
        }
        if host == "head1" {
            self.network.on(host, &format!("qorum init {options}"));
        } else {
            let invite = format!("qorum invite {} {host} --config head1/qorum.toml", role_and_daemon(host).0);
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
        let daemon = format!("qorum {} --config {host}/qorum.toml", role_and_daemon(host).1);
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

impl Drop for Site {
    fn drop(&mut self) {
        if thread::panicking() {
            show_logs(&self.path(""));
        }
    }
}
