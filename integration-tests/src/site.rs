//! A cluster that is set up as a site's is, with a folder and a loopback port in place of each host.
//!
//! A host's name gives its role: `head2`, `witness`, `node1`, `login`. Commands go through `login`,
//! where whoever runs the test is an administrator.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::File,
    ops::Deref,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{fs::symlink, net::UnixStream},
    },
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    process::{Child, Stdio},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread,
};

use nix::{
    sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrIn, sockopt},
    unistd::Pid,
};
use serde_json::Value;

use crate::{
    PAUSE, Sandbox, eventually,
    processes::{Seen, descendants},
    program, show_logs, this_user,
};

pub struct Site {
    sandbox: Sandbox,
    daemons: RefCell<BTreeMap<String, Child>>,
    /// Supervisors and jobs, which outlive their MOM.
    orphans: RefCell<Vec<Seen>>,
    ports: RefCell<Vec<OwnedFd>>,
}

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub fn role_of(host: &str) -> &str {
    host.trim_end_matches(|c: char| c.is_ascii_digit())
}

pub fn daemon_of(host: &str) -> &'static str {
    match role_of(host) {
        "node" => "mom",
        "login" => "login",
        _ => "server",
    }
}

/// The options that put a new host in its folder.
pub fn folders_of(host: &str) -> String {
    format!("--config {host}/qorum.toml --data-dir {host}/data --run-dir {host}/run")
}

/// Removes the cgroups of a sandbox's nodes, whose supervisors were killed before they could.
pub fn clear_away(sandbox: &Sandbox) {
    let hosts = std::fs::read_dir(sandbox.path("")).unwrap().flatten();
    hosts.for_each(|host| qorum_mom::clear_away(&host.path().join("run")));
}

/// Its PBS commands go through the host `login`.
pub fn login_sandbox() -> Sandbox {
    let sandbox = Sandbox::default();
    for command in qorum_client::COMMANDS.iter().map(|command| command.name) {
        symlink(program(), sandbox.path(".bin").join(command)).unwrap();
    }
    let socket = sandbox.path("login/run/relay.sock");
    sandbox.with_variable("QORUM_SOCKET", socket.to_str().unwrap())
}

impl Default for Site {
    /// With no hosts yet.
    fn default() -> Self {
        let sandbox = login_sandbox();
        Self { sandbox, daemons: RefCell::default(), orphans: RefCell::default(), ports: RefCell::default() }
    }
}

impl Site {
    /// `head1`, `login` and these others, all running.
    pub fn with(others: &[&str]) -> Self {
        Self::named("site", others)
    }

    pub fn named(server: &str, others: &[&str]) -> Self {
        let site = Self::default();
        site.set_up(&format!("qorum init --name head1 --server-name {server}"), "head1");
        site.start("head1");
        ["login"].iter().chain(others).for_each(|host| site.add(host));
        site
    }

    /// Bound but not listening, so that it is given to no one else and a server can still take it.
    pub fn new_address(&self) -> String {
        let port =
            socket::socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None).unwrap();
        socket::setsockopt(&port, sockopt::ReuseAddr, &true).unwrap();
        socket::bind(port.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0)).unwrap();
        let address: SockaddrIn = socket::getsockname(port.as_raw_fd()).unwrap();
        self.ports.borrow_mut().push(port);
        address.to_string()
    }

    /// The options that put a new host in its folder, and on a port of its own.
    pub fn place(&self, host: &str) -> String {
        let address = self.new_address();
        format!("{} --address {address} --listen {address}", folders_of(host))
    }

    /// Runs `init`, `join` or `restore` for a new host, and gives what it said.
    #[track_caller]
    pub fn set_up(&self, command: &str, host: &str) -> String {
        let said = self.ok(&format!("{command} {}", self.place(host)));
        match daemon_of(host) {
            "server" => {
                let user = this_user().name;
                self.configure(host, &format!("administrators = ['{user}@login', '{user}@{host}']"));
            }
            "mom" => {
                self.configure(host, "ncpus = 4\nmem = '8gb'\npin_cpus = false\nscratch_shm = { size = '0' }")
            }
            _ => {}
        }
        said
    }

    /// Adds to the end of a host's file, which is the `[server]` or the `[node]` table.
    pub fn configure(&self, host: &str, lines: &str) {
        let file = format!("{host}/qorum.toml");
        self.write(&file, format!("{}{lines}\n", self.read(&file)));
    }

    /// The command that gets a token from a running head.
    pub fn invite(&self, host: &str) -> String {
        let daemons = self.daemons.borrow();
        let head = daemons.keys().find(|name| role_of(name) == "head").expect("a head is running");
        format!("qorum invite {} {host} --config {head}/qorum.toml", role_of(host))
    }

    /// Returns once a server has its vote, or a node is up.
    #[track_caller]
    pub fn add(&self, host: &str) {
        self.add_with(host, "");
    }

    /// The same, with more lines in its file. In them, `$PWD` is the sandbox.
    #[track_caller]
    pub fn add_with(&self, host: &str, lines: &str) {
        self.set_up(&format!("{} | qorum join -", self.invite(host)), host);
        self.configure(host, &lines.replace("$PWD/", &self.path("").to_string_lossy()));
        self.start(host);
        match daemon_of(host) {
            "server" => drop(self.await_in_step(host)),
            "mom" => self.await_up(host),
            _ => {}
        }
    }

    /// Does not wait for it.
    pub fn launch(&self, host: &str, variables: &[(&str, PathBuf)]) {
        let log = File::create(self.path(format!("{host}/log"))).unwrap();
        let mut command = self.command("qorum");
        command.args([daemon_of(host), "--config", &format!("{host}/qorum.toml")]).envs(variables.to_vec());
        let daemon = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        assert!(self.daemons.borrow_mut().insert(host.into(), daemon).is_none(), "{host} is running");
    }

    /// Says whether the daemon came to serve. If not, it has ended.
    pub fn try_start(&self, host: &str) -> bool {
        self.launch(host, &[]);
        let listens = || UnixStream::connect(self.path(format!("{host}/run/relay.sock"))).is_ok();
        let mut serves = false;
        eventually("the daemon serves or ends", || {
            serves = listens();
            serves || self.has_ended(host)
        });
        serves
    }

    #[track_caller]
    pub fn start(&self, host: &str) {
        assert!(self.try_start(host), "{host} did not start: {}", self.log(host));
    }

    pub fn has_ended(&self, host: &str) -> bool {
        let mut daemons = self.daemons.borrow_mut();
        daemons.retain(|_, daemon| daemon.try_wait().unwrap().is_none());
        !daemons.contains_key(host)
    }

    /// Waits for a daemon to stop by itself, and gives its log.
    #[track_caller]
    pub fn await_end(&self, host: &str) -> String {
        eventually(&format!("{host} stops"), || self.has_ended(host));
        self.log(host)
    }

    /// Since its last start.
    pub fn log(&self, host: &str) -> String {
        self.read(&format!("{host}/log"))
    }

    pub fn pid_of(&self, host: &str) -> u32 {
        self.daemons.borrow()[host].id()
    }

    /// `kill -9`.
    pub fn kill(&self, host: &str) {
        let mut daemon = self.daemons.borrow_mut().remove(host).expect("it is running");
        self.orphans.borrow_mut().extend(descendants(Pid::from_raw(daemon.id().cast_signed())));
        daemon.kill().unwrap();
        daemon.wait().unwrap();
    }

    /// Ends all of a node's processes, empties its run folder, and starts it again.
    pub fn reboot(&self, node: &str) {
        let earlier = self.orphans.borrow().len();
        self.kill(node);
        self.orphans.borrow()[earlier..].iter().for_each(Seen::kill);
        self.orphans.borrow()[earlier..].iter().for_each(Seen::await_end);
        qorum_mom::clear_away(&self.path(format!("{node}/run")));
        self.ok(&format!("rm -r {node}/run"));
        self.start(node);
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.json("qorum status --json")
    }

    /// Waits until the one member of that name votes and lacks nothing, and gives its status.
    #[track_caller]
    pub fn await_in_step(&self, server: &str) -> Value {
        let named = |status: &Value| -> Vec<Value> {
            let members = status["members"].as_array().unwrap().iter();
            members.filter(|member| member["name"] == server).cloned().collect()
        };
        let status = self.await_status(&format!("{server} is in step"), |status| {
            let is_in_step = |member: &Value| {
                member["lag"] == 0 && (member["state"] == "leader" || member["state"] == "follower")
            };
            status["leader"].is_string() && matches!(&named(status)[..], [member] if is_in_step(member))
        });
        named(&status).remove(0)
    }

    #[track_caller]
    pub fn await_up(&self, node: &str) {
        eventually(&format!("{node} is up"), || {
            let shown = self.run(&format!("pbsnodes {node}")).stdout;
            shown.contains("state = free") || shown.contains("state = job-busy")
        });
    }

    /// Does `work` under a stream of `qsub OPTIONS`, none of which may fail. Gives the ids printed.
    pub fn under_submissions(&self, options: &str, work: impl FnOnce()) -> Vec<String> {
        let (sandbox, done, count) = (&self.sandbox, AtomicBool::new(false), AtomicUsize::new(0));
        thread::scope(|scope| {
            let stream = scope.spawn(|| {
                let mut ids = Vec::new();
                while !done.load(Ordering::Relaxed) {
                    ids.push(sandbox.ok(&format!("N={}; qsub {options}", ids.len())));
                    count.fetch_add(1, Ordering::Relaxed);
                    thread::sleep(PAUSE);
                }
                ids
            });
            let await_more = || {
                let before = count.load(Ordering::Relaxed);
                eventually("jobs are accepted", || {
                    count.load(Ordering::Relaxed) > before + 1 || stream.is_finished()
                });
            };
            let worked = panic::catch_unwind(AssertUnwindSafe(|| (await_more(), work(), await_more())));
            done.store(true, Ordering::Relaxed);
            worked.and(stream.join()).unwrap_or_else(|failure| panic::resume_unwind(failure))
        })
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let running: Vec<String> = self.daemons.borrow().keys().cloned().collect();
        running.iter().for_each(|host| self.kill(host));
        self.orphans.borrow().iter().for_each(Seen::kill);
        clear_away(&self.sandbox);
        if thread::panicking() {
            show_logs(&self.path(""));
        }
    }
}
