//! The `[viewer]` table of a head.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{as_duration, is_default};
use crate::waste::JUDGE_AFTER;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ViewerConfig {
    /// Without it, this head has no viewer.
    pub listen: Option<SocketAddr>,
    /// Where users reach it.
    pub url: Option<String>,
    /// PEM files.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// A proxy on another host adds the TLS.
    #[serde(skip_serializing_if = "is_default")]
    pub behind_proxy: bool,
    /// No job that has run for less is marked.
    #[serde(with = "as_duration")]
    pub judge_after: Duration,
}

impl Default for ViewerConfig {
    fn default() -> Self {
        let judge_after = Duration::from_secs(JUDGE_AFTER.0);
        Self { listen: None, url: None, certificate: None, key: None, behind_proxy: false, judge_after }
    }
}

impl ViewerConfig {
    /// With no slash at its end. Empty if there is no viewer.
    pub fn url(&self) -> String {
        let scheme = if self.certificate.is_some() { "https" } else { "http" };
        match (self.listen, &self.url) {
            (None, _) => String::new(),
            (_, Some(url)) => url.trim_end_matches('/').to_ascii_lowercase(),
            (Some(address), None) => format!("{scheme}://{address}"),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let has_tls = self.certificate.is_some();
        ensure!(has_tls == self.key.is_some(), "`viewer.certificate` and `viewer.key` go together");
        let Some(address) = self.listen else {
            ensure!(
                self.url.is_none() && !has_tls,
                "`viewer.listen` is missing: give an address such as 0.0.0.0:15443"
            );
            return Ok(());
        };
        ensure!(address.port() != 0, "`viewer.listen`: give a port");
        let (is_private, url) = (address.ip().is_loopback(), self.url());
        ensure!(
            is_private || has_tls || self.behind_proxy,
            "`viewer.listen` is open to the network: give `viewer.certificate` and `viewer.key`, \
             or set `viewer.behind_proxy` if a proxy adds TLS"
        );
        let host =
            url.strip_prefix("https://").or(url.strip_prefix("http://").filter(|_| is_private && !has_tls));
        let is_host = |host: &str| {
            !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
        };
        ensure!(
            host.is_some_and(is_host) && (is_private || self.url.is_some()),
            "`viewer.url`: give https://HOST or https://HOST:PORT, as users reach this viewer, with no path"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(text: &str) -> Result<String, String> {
        let config: ViewerConfig = toml::from_str(text).unwrap();
        config.check().map(|()| config.url()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_viewer_is_on_the_network_only_with_tls() {
        let open = "listen = '0.0.0.0:443'\n";
        assert_eq!(checked(""), Ok(String::new()));
        assert_eq!(checked("listen = '127.0.0.1:80'").unwrap(), "http://127.0.0.1:80");
        assert!(
            checked(&format!("{open}url = 'https://head1'")).unwrap_err().contains("open to the network")
        );
        for tls in ["certificate = '/c'\nkey = '/k'", "behind_proxy = true"] {
            assert_eq!(checked(&format!("{open}{tls}\nurl = 'HTTPS://Head1/'")).unwrap(), "https://head1");
            for url in ["", "url = 'http://head1'", "url = 'https://head1/qorum'"] {
                assert!(checked(&format!("{open}{tls}\n{url}")).unwrap_err().starts_with("`viewer.url`"));
            }
        }
    }
}
