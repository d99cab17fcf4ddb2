//! A command on a terminal of its own, and a user who types at it.

use std::{
    fs::File,
    io::{Read, Write},
    process::Child,
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use nix::unistd::Pid;
use rustix::{
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

use crate::{PATIENCE, PAUSE, Sandbox, eventually};

pub struct Terminal {
    keyboard: File,
    command: Child,
    /// What has been shown and not yet expected.
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    /// Runs a line of bash, which should end by executing its command.
    pub fn start(sandbox: &Sandbox, line: &str) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        let side = || ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        let mut command = sandbox.command("setsid");
        command
            .args(["--ctty", "bash", "-c", line])
            .env("TERM", "vt100")
            .stdin(side())
            .stdout(side())
            .stderr(side());
        let (screen, mut shown) = (Arc::new(Mutex::new(String::new())), keyboard.try_clone().unwrap());
        let terminal = Self { command: command.spawn().unwrap(), keyboard, screen: Arc::clone(&screen) };
        thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = shown.read(&mut piece) {
                screen.lock().unwrap().push_str(&String::from_utf8_lossy(&piece[..length]).replace('\r', ""));
            }
        });
        terminal
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.command.id().cast_signed())
    }

    pub fn type_in(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until `text` is shown, and gives what came before it.
    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        let give_up_at = Instant::now() + PATIENCE;
        loop {
            let mut screen = self.screen.lock().unwrap();
            if let Some((before, after)) = screen.clone().split_once(text) {
                *screen = after.into();
                return before.into();
            }
            assert!(Instant::now() < give_up_at, "{text:?} was never shown after:\n{screen}");
            drop(screen);
            thread::sleep(PAUSE);
        }
    }

    /// Waits for the first line of `qsub -I`, and gives the id in it.
    #[track_caller]
    pub fn expect_job(&self) -> String {
        self.expect("qsub: waiting for job ");
        self.expect(" to start\n")
    }

    /// Has the shell answer a line, and gives what that prints.
    #[track_caller]
    pub fn ask(&self, line: &str) -> String {
        self.type_in(&format!("echo \"<\"\"<$({line})>\"\">\"\n"));
        self.expect("<<");
        self.expect(">>")
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        tcsetwinsize(&self.keyboard, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
    }

    pub fn is_raw(&self) -> bool {
        !tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ICANON)
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the command ends", || self.command.try_wait().unwrap().is_some());
        self.command.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command.kill();
        let _ = self.command.wait();
    }
}
