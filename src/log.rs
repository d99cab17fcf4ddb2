//! A daemon's log, on standard error.

use std::io;

use qorum_common::config::{LogConfig, LogLevel};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    Layer, Registry, filter::Targets, fmt, layer::SubscriberExt, reload, util::SubscriberInitExt,
};

use crate::site::ConfigFile;

pub struct Log(reload::Handle<Targets, Registry>);

/// The libraries' own debugging would drown ours.
fn targets(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    let ours = [("qorum", level), (qorum_server::AUDIT, LevelFilter::INFO)];
    Targets::new().with_default(level.min(LevelFilter::INFO)).with_targets(ours)
}

impl Log {
    pub fn start(config: &LogConfig) -> Self {
        let (filter, handle) = reload::Layer::new(targets(config.level));
        // Reporting a failed write would panic, and a full disk must not stop a daemon.
        let lines = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
        let lines = if config.json { lines.json().boxed() } else { lines.boxed() };
        tracing_subscriber::registry().with(filter).with(lines).init();
        Self(handle)
    }

    /// At each SIGUSR1, takes the level from the file again. It needs a tokio runtime.
    pub fn follow(self, file: ConfigFile) -> io::Result<()> {
        let mut signals = signal(SignalKind::user_defined1())?;
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                match file.load().map(|(config, _)| config.log.level) {
                    Ok(level) => {
                        let _ = self.0.reload(targets(level));
                        tracing::warn!(?level, "the log's level is set");
                    }
                    Err(error) => tracing::error!("the log's level stays as it is: {error:#}"),
                }
            }
        });
        Ok(())
    }
}
