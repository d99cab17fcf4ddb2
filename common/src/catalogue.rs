//! The resources that a cluster knows: those built in, and its site's own.

use std::{collections::BTreeMap, sync::Arc};

use qorum_proto::Refusal;
use smol_str::{SmolStr, StrExt};

use crate::{
    attribute::{Attributes, Kind, site_resource},
    error, limits, nearest, quoted,
    resource::{self, Resource, Role},
};

/// `cl_NAME` stands for `cluster=NAME`.
const CLUSTER_PREFIX: &str = "cl_";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalogue {
    /// By name in lower case.
    site: Option<Arc<BTreeMap<SmolStr, Resource>>>,
    /// Takes any other name for a text.
    is_open: bool,
}

impl Catalogue {
    /// For commands, which leave a site's resources for the server to check.
    pub const OPEN: Self = Self { site: None, is_open: true };

    pub fn find(&self, name: &str) -> Option<Resource> {
        resource::find(name).cloned().or_else(|| {
            let name = is_name(name).then(|| name.to_ascii_lowercase_smolstr())?;
            let kind = match self.site.as_ref().and_then(|site| site.get(&name)) {
                Some(defined) => return Some(defined.clone()),
                None if self.is_open => Kind::Text,
                None if name.len() > CLUSTER_PREFIX.len() && name.starts_with(CLUSTER_PREFIX) => {
                    Kind::Boolean
                }
                None => return None,
            };
            Some(Resource { name, kind, role: Role::Matched })
        })
    }

    pub fn of_site(&self) -> impl Iterator<Item = &Resource> + Clone {
        self.site.iter().flat_map(|site| site.values())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Resource> + Clone {
        resource::TABLE.iter().chain(self.of_site())
    }

    /// The site's own resource of this name.
    pub fn defined(&self, name: &str) -> Option<&Resource> {
        self.site.as_ref()?.get(&name.to_ascii_lowercase_smolstr())
    }

    /// The NAME of a `cl_NAME` that the site has not defined as something else.
    pub fn cluster_in<'a>(&self, resource: &'a Resource) -> Option<&'a str> {
        resource.name.strip_prefix(CLUSTER_PREFIX).filter(|_| self.defined(&resource.name).is_none())
    }

    pub fn insert(&mut self, resource: Resource) {
        let name = resource.name.to_ascii_lowercase_smolstr();
        Arc::make_mut(self.site.get_or_insert_default()).insert(name, resource);
    }

    pub fn remove(&mut self, name: &str) {
        Arc::make_mut(self.site.get_or_insert_default()).remove(&name.to_ascii_lowercase_smolstr());
        self.site.take_if(|site| site.is_empty());
    }

    /// `shown` is what PBS appends to its message.
    pub fn unknown(&self, name: &str, shown: impl AsRef<str>) -> Refusal {
        let known = self.iter().filter(|resource| resource.role != Role::Reported);
        let advice = match nearest(name, known.map(|resource| resource.name.as_str())) {
            Some(meant) => format!("there is no resource {}: did you mean {meant}?", quoted(name)),
            None => format!(
                "there is no resource {}; qsub --help names the usual ones, and \
                 qmgr -c 'list resource' the site's own",
                quoted(name)
            ),
        };
        error::UNKNOWN_RESOURCE.naming(shown, advice)
    }
}

fn is_name(name: &str) -> bool {
    name.len() <= limits::RESOURCE_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// What `qmgr create resource` means by these attributes.
pub fn define(name: &str, attributes: &Attributes) -> Result<Resource, Refusal> {
    if !is_name(name) {
        let most = limits::RESOURCE_NAME_BYTES;
        let advice = format!("start with a letter, and use at most {most} letters, digits, _ and -");
        return Err(error::BAD_OBJECT_NAME.because(advice));
    }
    let kind = match attributes.text(site_resource::TYPE) {
        Some("boolean") => Kind::Boolean,
        Some("long") => Kind::Between(0, i64::MAX),
        Some("float") => Kind::Float,
        Some("size") => Kind::Size,
        Some("string_array") => Kind::Phrases,
        _ => Kind::Phrase,
    };
    let has = |flags: &[char]| attributes.text(site_resource::FLAG).unwrap_or_default().contains(flags);
    let illegal = |advice| Err(error::ILLEGAL_VALUE.because(advice));
    let role = match (has(&['h']), has(&['n', 'f']), has(&['q'])) {
        _ if has(&['i', 'r']) => {
            return illegal("the flags i and r are not supported: every user may see and ask for a resource");
        }
        (false, true, _) => return illegal("the flags n and f need h"),
        (_, true, _) | (_, _, true) if !kind.is_number() => {
            return illegal("the flags n, f and q count a resource, so its type must be long, float or size");
        }
        (true, true, _) => Role::Consumed,
        (true, false, true) => return illegal("with h, a resource is counted by the flag n"),
        (true, false, false) => Role::Matched,
        (false, false, true) => Role::Pooled,
        (false, false, false) => Role::Offered,
    };
    Ok(Resource { name: name.into(), kind, role })
}

/// Whether `qmgr`'s name for a type fits a resource that is built in.
pub fn has_type(built_in: &Resource, name: &str) -> bool {
    match built_in.kind {
        Kind::Boolean => name == "boolean",
        Kind::Count | Kind::Duration => name == "long",
        Kind::Float => name == "float",
        Kind::Size => name == "size",
        _ => name.starts_with("string"),
    }
}
