//! What a host has heard from the heads.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use qorum_proto::{Announcement, Cluster};

use super::{Client, PATIENCE, dial};
use crate::{config::Config, identity::Credentials};

pub struct Known {
    /// The newest that any head has described.
    pub cluster: Option<Cluster>,
    /// By address: the members, and any other head in the configuration.
    pub contacts: BTreeMap<Arc<str>, Contact>,
    leader: Option<Arc<str>>,
    /// The highest epoch and term in which a head has claimed to lead.
    latest_reign: (u64, u64),
    serials: u64,
}

#[derive(Clone)]
pub struct Contact {
    name: String,
    pub client: Client,
    /// Tells one connection to an address from the next.
    pub serial: u64,
    /// The epoch and term that it last announced, or why it is not answering.
    heard: Result<(u64, u64), Fault>,
}

#[derive(Clone, PartialEq)]
pub struct Fault {
    pub text: String,
    /// The head is there, and turns this host's certificate away.
    pub is_refusal: bool,
}

impl From<&str> for Fault {
    fn from(text: &str) -> Self {
        Self { text: text.into(), is_refusal: false }
    }
}

impl Known {
    pub fn new(cluster: Option<Cluster>) -> Self {
        let latest_reign = (cluster.as_ref().map_or(0, |cluster| cluster.epoch), 0);
        Self { cluster, contacts: BTreeMap::new(), leader: None, latest_reign, serials: 0 }
    }

    /// Adds and drops contacts to match the members.
    pub fn connect(&mut self, config: &Config, credentials: &Credentials) -> Result<()> {
        let wanted = config.heads_of(self.cluster.as_ref());
        self.contacts.retain(|address, _| wanted.contains_key(&**address));
        for (address, name) in wanted {
            if !self.contacts.contains_key(address) {
                self.serials += 1;
                let (client, heard) = (dial(address, credentials, PATIENCE)?, Err("no answer yet".into()));
                self.contacts.insert(
                    address.into(),
                    Contact { name: name.into(), client, serial: self.serials, heard },
                );
            }
        }
        Ok(())
    }

    /// New calls use new connections. Those under way go on over the old ones.
    pub fn redial(&mut self, credentials: &Credentials) -> Result<()> {
        for (address, contact) in &mut self.contacts {
            self.serials += 1;
            (contact.client, contact.serial) = (dial(address, credentials, PATIENCE)?, self.serials);
        }
        Ok(())
    }

    pub fn hear(&mut self, address: &Arc<str>, news: Result<Announcement, Fault>) {
        let Some(contact) = self.contacts.get_mut(address) else { return };
        let leading = news.as_ref().is_ok_and(|announcement| announcement.leading);
        if let Err(fault) = &news
            && contact.heard.as_ref().err() != Some(fault)
        {
            tracing::info!(head = contact.name, %address, "not answering: {}", fault.text);
        }
        contact.heard = news
            .map(|announcement| (announcement.cluster.map_or(0, |cluster| cluster.epoch), announcement.term));
        self.leader.take_if(|leader| leader == address);
        if let Ok(reign) = contact.heard
            && reign.0 > self.latest_reign.0
        {
            (self.latest_reign, self.leader) = ((reign.0, 0), None);
        }
        if let Ok(reign) = contact.heard
            && leading
            && reign >= self.latest_reign
        {
            (self.latest_reign, self.leader) = (reign, Some(Arc::clone(address)));
        }
    }

    pub fn leader(&self) -> Option<(&Arc<str>, &Contact)> {
        self.contacts.get_key_value(self.leader.as_ref()?)
    }

    /// Of this epoch, and the furthest on.
    pub fn any_answering(&self) -> Option<(&Arc<str>, &Contact)> {
        let current = self.contacts.iter().filter(|(_, contact)| {
            contact.heard.as_ref().is_ok_and(|(epoch, _)| *epoch >= self.latest_reign.0)
        });
        current.max_by_key(|(_, contact)| contact.heard.clone().ok())
    }

    pub fn any_refusing(&self) -> Option<(&Arc<str>, &Contact)> {
        self.contacts.iter().find(|(_, contact)| contact.heard.as_ref().is_err_and(|fault| fault.is_refusal))
    }

    pub fn trouble(&self) -> Option<String> {
        let is_member =
            |name| self.cluster.as_ref().is_none_or(|cluster| cluster.member_named(name).is_some());
        let heads = self.contacts.values().filter(|contact| is_member(&contact.name)).map(|contact| {
            match &contact.heard {
                Ok(_) => format!("{} answers", contact.name),
                Err(fault) => format!("{} does not answer ({})", contact.name, fault.text),
            }
        });
        let heads: Vec<String> = heads.collect();
        let majority = if heads.len() > 1 {
            format!("no head leads, which takes a majority of {}: ", heads.len())
        } else {
            String::new()
        };
        self.leader().is_none().then(|| majority + &heads.join("; "))
    }
}
