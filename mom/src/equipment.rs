//! What a MOM found when it last started, for `qorum doctor`.

use std::path::PathBuf;

use anyhow::Result;
use qorum_common::config::Config;

use crate::{scratch, site::Site};

pub struct Equipment {
    /// As `pbsnodes` shows it.
    pub enforced: String,
    pub missing_controllers: Vec<&'static str>,
    /// Each root that it offers, by resource.
    pub scratch: Vec<(&'static str, PathBuf)>,
    pub tmp_dir: PathBuf,
}

impl Equipment {
    pub fn load(config: &Config) -> Result<Self> {
        let site = Site::load(&config.run_dir)?;
        let has_gpus = !site.gpus.is_empty();
        Ok(Self {
            enforced: site.cgroups.describe(has_gpus),
            missing_controllers: site.cgroups.missing(has_gpus),
            scratch: site
                .scratch
                .iter()
                .map(|root| (scratch::resource_of(root.kind()), root.path.clone()))
                .collect(),
            tmp_dir: site.tmp(),
        })
    }
}
