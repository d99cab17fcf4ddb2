//! This command's terminal, while it stands in for one on a node.

use std::{
    env,
    io::{self, IsTerminal},
    os::unix::ffi::OsStringExt,
    sync::Mutex,
    thread,
};

use nix::sys::signal::{SigSet, Signal};
use qorum_proto::{Terminal, WindowSize, traffic::Kind};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

use super::Speaker;

/// Here, so that a thread which ends the process for a signal can put it back.
static SAVED: Mutex<Option<Termios>> = Mutex::new(None);

fn size() -> WindowSize {
    let size = tcgetwinsize(io::stdin())
        .map(|size| WindowSize { rows: size.ws_row.into(), columns: size.ws_col.into() });
    size.unwrap_or_default()
}

/// None unless both standard input and output are one. Call it before any thread is started.
pub fn describe() -> Option<Terminal> {
    // Otherwise any thread could take the signal, and ignore it.
    let _ = SigSet::from(Signal::SIGWINCH).thread_block();
    let name = env::var_os("TERM").unwrap_or("dumb".into()).into_vec().into();
    (io::stdin().is_terminal() && io::stdout().is_terminal()).then(|| Terminal { name, size: Some(size()) })
}

/// At any of these signals, puts the terminal back, and exits with the status that `last_words` gives.
pub fn on_signal(signals: SigSet, last_words: impl FnOnce(Signal) -> u8 + Send + 'static) {
    let watch = move || {
        if let Ok(signal) = signals.wait() {
            restore();
            std::process::exit(last_words(signal).into());
        }
    };
    // The thread inherits the mask. Without it, the signals must keep their usual effect.
    if signals.thread_block().is_ok() && thread::Builder::new().spawn(watch).is_err() {
        let _ = signals.thread_unblock();
    }
}

fn restore() {
    if let Some(saved) = SAVED.lock().expect("no holder panics").take() {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &saved);
    }
}

/// While it lives every key goes to the node, Ctrl-C and Ctrl-Z too, and so does each change of size.
pub struct Raw;

impl Raw {
    pub fn enter(speaker: Speaker) -> io::Result<Self> {
        let mut settings = tcgetattr(io::stdin())?;
        *SAVED.lock().expect("no holder panics") = Some(settings.clone());
        let raw = Self;
        settings.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &settings)?;
        // It may have changed while the job waited.
        speaker.say(Kind::Resize(size())).ok();
        thread::Builder::new().spawn(move || {
            while SigSet::from(Signal::SIGWINCH).wait().is_ok() && speaker.say(Kind::Resize(size())).is_ok() {
            }
        })?;
        Ok(raw)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        restore();
    }
}
