//! A QEMU guest with its own kernel, for what cannot be done to this machine. It is emulated in software,
//! has no network, and needs qemu-system-x86, busybox-static, e2fsprogs and `.ci/guest-kernel`.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Child, ChildStdout, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use crate::{PATIENCE, Sandbox, program};

/// The guest ends with its script, since its kernel then panics and QEMU does not reboot.
const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin HOME=/root
mount -t devtmpfs dev /dev && mount -t proc proc /proc && mount -t sysfs sys /sys || exit
hostname guest && ip link set lo up || exit
until [ -e /dev/nvme0n1 ]; do sleep 0.05; done
insmod /quota_tree.ko && insmod /quota_v2.ko || exit
mount -t ext4 -o prjquota /dev/nvme0n1 /disk && echo booted && sh /script
"#;
/// This kernel needs no module for an NVMe disk.
const MACHINE: &str = "-accel tcg -m 1024 -nodefaults -nic none -display none -serial stdio -no-reboot \
                       -initrd initramfs -drive file=disk,format=raw,if=none,id=disk \
                       -device nvme,drive=disk,serial=disk";

const BOOT_PATIENCE: Duration = Duration::from_secs(45);
const BOOT_ATTEMPTS: usize = 3;

/// It has `qorum` and busybox on its PATH, and keeps only `/disk` from one boot to the next.
pub struct Guest {
    sandbox: Sandbox,
    cpus: &'static str,
}

/// Dropping it cuts the power.
pub struct Booted {
    qemu: Child,
    lines: Receiver<String>,
}

impl Guest {
    /// Each boot runs `script` as root. `files` are copied from this machine to the same paths.
    pub fn build(script: &str, files: &[&str]) -> Self {
        let (sandbox, program) = (Sandbox::default(), program());
        let (program, files, kernel) = (program.display(), files.join(" "), kernel());
        sandbox.ok("mkdir -p root/{bin,dev,disk,etc,proc,root,sys,tmp} && chmod 1777 root/tmp");
        sandbox.write("root/init", INIT);
        sandbox.write("root/script", script);
        sandbox.write("root/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
        sandbox.write("root/etc/group", "root:x:0:\n");
        sandbox.ok(&format!(
            "chmod +x root/init && cp /bin/busybox root/bin && cp {program} root/bin/qorum &&
             cp $(dirname {kernel})/*.ko root &&
             cp --parents --dereference {files} $(ldd {program} | grep -o '/[^ ]*') root &&
             (cd root && find . | busybox cpio -o -H newc 2>/dev/null) >initramfs &&
             truncate -s 1G disk && mkfs.ext4 -q -O quota,project -E lazy_itable_init=0,lazy_journal_init=0 disk"
        ));
        Self { sandbox, cpus: "1" }
    }

    pub fn with_two_cpus(self) -> Self {
        Self { cpus: "2", ..self }
    }

    /// Under load the emulated kernel sometimes hangs before the script begins, and is started again.
    pub fn boot(&self) -> Booted {
        let is_up = |guest: &Booted| {
            std::iter::from_fn(|| guest.lines.recv_timeout(BOOT_PATIENCE).ok())
                .any(|line| line.ends_with("booted"))
        };
        (0..BOOT_ATTEMPTS).map(|_| self.power_on()).find(is_up).expect("the guest's kernel starts")
    }

    fn power_on(&self) -> Booted {
        let mut command = self.sandbox.command("setpriv");
        command.args(["--pdeathsig", "KILL", "qemu-system-x86_64", "-smp", self.cpus, "-kernel", &kernel()]);
        command.args(["-append", "console=ttyS0 loglevel=1 panic=-1"]).args(MACHINE.split_whitespace());
        let mut qemu = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = whole_lines(qemu.stdout.take().unwrap());
        Booted { qemu, lines }
    }
}

fn kernel() -> String {
    env::var("GUEST_KERNEL").expect("GUEST_KERNEL is the path that .ci/guest-kernel prints")
}

fn whole_lines(serial: ChildStdout) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        // The guest's terminal ends each line with a carriage return, which one that was cut short lacks.
        let lines = BufReader::new(serial).split(b'\n').map_while(Result::ok);
        let mut whole =
            lines.filter_map(|line| Some(String::from_utf8_lossy(line.strip_suffix(b"\r")?).into()));
        whole.try_for_each(|line| sender.send(line))
    });
    lines
}

impl Booted {
    /// Lines that the guest had printed can still be read.
    pub fn cut_power(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}

/// The lines on its console, until it is off.
impl Iterator for Booted {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert_ne!(line, Err(RecvTimeoutError::Timeout), "the guest hung");
        line.ok().inspect(|line| println!("{line}"))
    }
}

impl Drop for Booted {
    fn drop(&mut self) {
        self.cut_power();
    }
}
