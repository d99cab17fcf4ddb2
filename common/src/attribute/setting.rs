//! Turns what a user wrote into a checked change, and carries it out.

use bstr::ByteSlice;
use qorum_proto::{Refusal, Setting, setting::Operation};

use super::{Attribute, Attributes, Kind, Object, by_name};
use crate::{
    catalogue::Catalogue, entity_limits, error, quoted, resource::Resource, select::Select, unquoted,
};

/// A setting whose attribute and resource exist, and whose value is canonical.
#[derive(Clone, Debug)]
pub struct Change {
    pub attribute: &'static Attribute,
    pub resource: Option<Resource>,
    pub operation: Operation,
    pub value: Vec<u8>,
}

impl Change {
    pub fn check(object: Object, setting: &Setting, catalogue: &Catalogue) -> Result<Self, Refusal> {
        let attribute = by_name(object, &setting.attribute).ok_or_else(|| {
            error::UNDEFINED_ATTRIBUTE
                .because(format!("there is no attribute {}", quoted(&setting.attribute)))
        })?;
        let operation = setting.operation();
        let resource =
            match (attribute.kind, setting.resource.as_str()) {
                (_, "") => None,
                (kind, name) if kind.lists_resources() => Some(catalogue.find(name).ok_or_else(|| {
                    catalogue.unknown(name, format!(" {}.{}", attribute.name, unquoted(name)))
                })?),
                _ => {
                    return Err(
                        error::UNDEFINED_ATTRIBUTE.because(format!("{} lists no resources", attribute.name))
                    );
                }
            };
        let mut change = Self { attribute, resource, operation, value: Vec::new() };
        if operation != Operation::Unset {
            let text = || setting.value.to_str_lossy();
            let value = match &change.resource {
                resource if matches!(change.kind(), Kind::Limits(_)) => {
                    let values = match attribute.kind {
                        _ if operation == Operation::Subtract => None,
                        Kind::Limits(values) => values.copied(),
                        _ => resource.as_ref().map(|resource| resource.kind),
                    };
                    entity_limits::canonical(&text(), values).map(String::into_bytes)
                }
                None if let (Kind::Scores(names), Operation::Subtract) = (attribute.kind, operation) => {
                    crate::scores::canonical(&text(), names, false).map(String::into_bytes)
                }
                // Its faults have PBS errors of their own.
                Some(resource) if resource.kind == Kind::Select => {
                    Select::parse(&text(), catalogue).map(|_| Ok(setting.value.to_vec()))?
                }
                Some(resource) if attribute.name != "resources_available" => {
                    resource.wanted(&text()).map(String::into_bytes)
                }
                _ => change.kind().canonical(&setting.value),
            };
            change.value = value.map_err(|bad| change.illegal(bad))?;
        }
        Ok(change)
    }

    pub fn kind(&self) -> Kind {
        match &self.resource {
            Some(_) if self.attribute.kind == Kind::ResourceLimits => Kind::Limits(None),
            Some(resource) => resource.kind,
            None => self.attribute.kind,
        }
    }

    pub fn resource_name(&self) -> &str {
        self.resource.as_ref().map_or("", |resource| &resource.name)
    }

    /// `Priority` or `Resource_List.mem`.
    pub fn name(&self) -> String {
        match &self.resource {
            Some(resource) => format!("{}.{}", self.attribute.name, resource.name),
            None => self.attribute.name.to_owned(),
        }
    }

    /// PBS names what has the bad value only if it is a resource.
    pub fn illegal(&self, why: impl std::fmt::Display) -> Refusal {
        match self.resource {
            Some(_) => error::ILLEGAL_VALUE.naming(format!(" {}", self.name()), why),
            None => error::ILLEGAL_VALUE.because(format!("{}: {why}", self.name())),
        }
    }

    /// Unsetting brings back the attribute's default, if it has one.
    pub fn apply(&self, attributes: &mut Attributes) -> Result<(), Refusal> {
        let (key, resource) = (self.attribute.key, self.resource_name());
        let value = match self.operation {
            Operation::Set => Some(self.value.clone()),
            Operation::Unset => None,
            Operation::Add | Operation::Subtract => self.combine(attributes.resource(key, resource))?,
        };
        match value.as_deref().or(self.attribute.default.map(str::as_bytes)) {
            Some(value) => attributes.set_resource(key, resource, value),
            None => attributes
                .retain(|entry| entry.key != key || !(resource.is_empty() || entry.resource == resource)),
        }
        Ok(())
    }

    fn combine(&self, old: Option<&[u8]>) -> Result<Option<Vec<u8>>, Refusal> {
        let (kind, adding, old) = (self.kind(), self.operation == Operation::Add, old.unwrap_or_default());
        if let Some(amount) = kind.number(&self.value) {
            let sum = kind.number(old).unwrap_or(0).saturating_add(if adding { amount } else { -amount });
            return kind
                .canonical(kind.show_number(sum).as_bytes())
                .map(Some)
                .map_err(|bad| self.illegal(bad));
        }
        let (separator, none): (&[u8], &[u8]) = match kind {
            Kind::Letters(_) => (b"", b"n"),
            _ if kind.is_list() => (b",", b""),
            _ => return Err(self.illegal("+= and -= work only on numbers and lists")),
        };
        let items =
            |list| <[u8]>::split_str(list, separator).filter(|item| !item.is_empty() && *item != none);
        let subject = |item: &[u8]| match kind.has_named_items() {
            true => item[..item.find_byteset("=]").unwrap_or(item.len())].to_vec(),
            false => item.to_vec(),
        };
        let named: std::collections::BTreeSet<Vec<u8>> = items(&self.value).map(subject).collect();
        let mut kept: Vec<&[u8]> = items(old).filter(|item| !named.contains(&subject(item))).collect();
        if adding {
            kept.extend(items(&self.value));
        }
        let list = (!kept.is_empty()).then(|| kind.canonical(&kept.join(separator)));
        list.transpose().map_err(|bad| self.illegal(bad))
    }
}

/// As one word, with a long value cut short.
impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        const SHOWN_BYTES: usize = 1024;
        let operator = match self.operation {
            Operation::Set | Operation::Unset => "=",
            Operation::Add => "+=",
            Operation::Subtract => "-=",
        };
        write!(
            f,
            "{}{operator}{}",
            self.name(),
            crate::one_word(&self.value[..self.value.len().min(SHOWN_BYTES)])
        )
    }
}
