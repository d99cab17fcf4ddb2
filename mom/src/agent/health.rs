//! Whether the node should take new jobs: by the site's health check, and by the room that starting one needs.

use std::{sync::Arc, thread, time::Duration};

use anyhow::Result;
use tokio::sync::watch;

use crate::{clock, disk::Room, site::Site, site_script::Script};

const LEAST_FREE_BYTES: u64 = 256 << 10;
const LEAST_FREE_FILES: u64 = 16;
const SCRIPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Health {
    site: Arc<Site>,
    checked: watch::Receiver<Option<String>>,
    ailment: String,
}

impl Health {
    /// Waits for the first check, so that a sick node is never given a job.
    pub async fn start(site: Arc<Site>) -> Result<Self> {
        let (results, mut checked) = watch::channel(None);
        if let Some(path) = site.config.health_check.clone() {
            let (time_limit, interval) = (site.config.script_time_limit(), site.config.health_interval());
            let pause = |deadline: Duration| {
                thread::sleep(SCRIPT_PAUSE.min(deadline.saturating_sub(clock::since_boot())));
                true
            };
            thread::Builder::new().name("health".into()).spawn(move || {
                while results.send(Script::new("health check", &path, time_limit).run(pause).failure).is_ok()
                {
                    thread::sleep(interval);
                }
            })?;
            checked.changed().await?;
        }
        Ok(Self { site, checked, ailment: String::new() })
    }

    /// The node's ailment, which is empty if it has none, if that is not what it was.
    pub fn change(&mut self) -> Option<String> {
        let mut folders = [self.site.spool(), self.site.tmp(), self.site.run_dir.clone()].into_iter();
        let lack = folders.find_map(|folder| match Room::at(&folder) {
            Ok(room) if room.free_files.is_some_and(|files| files < LEAST_FREE_FILES) => {
                Some(format!("the disk of {} can take no more files", folder.display()))
            }
            // Some file systems, such as ramfs, have no size.
            Ok(room) if room.free_bytes >= LEAST_FREE_BYTES || room.total_bytes == 0 => None,
            Ok(_) => Some(format!("the disk of {} is full", folder.display())),
            Err(error) => Some(format!("cannot use {}: {error}", folder.display())),
        });
        let ailment = lack.or_else(|| self.checked.borrow().clone()).unwrap_or_default();
        if ailment == self.ailment {
            return None;
        }
        match ailment.as_str() {
            "" => tracing::info!("the node is well again"),
            _ => tracing::warn!("taking no new jobs: {ailment}"),
        }
        self.ailment.clone_from(&ailment);
        Some(ailment)
    }
}
