//! Turns what a user wrote into a checked change, and carries it out.

use bstr::ByteSlice;
use qorum_proto::{Refusal, Setting, setting::Operation};

use super::{Attribute, Attributes, Kind, Object, by_name};
use crate::{error, quoted, resource, select::Select, unquoted};

/// A setting whose attribute and resource exist, and whose value is canonical.
#[derive(Clone, Debug)]
pub struct Change {
    pub attribute: &'static Attribute,
    pub resource: Option<&'static resource::Resource>,
    pub operation: Operation,
    pub value: Vec<u8>,
}

impl Change {
    pub fn check(object: Object, setting: &Setting) -> Result<Self, Refusal> {
        let attribute = by_name(object, &setting.attribute).ok_or_else(|| {
            error::UNDEFINED_ATTRIBUTE
                .because(format!("there is no attribute {}", quoted(&setting.attribute)))
        })?;
        let operation = setting.operation();
        let resource = match (attribute.kind, setting.resource.as_str()) {
            (_, "") => None,
            (Kind::Resources, name) => Some(resource::find(name).ok_or_else(|| {
                let known = resource::names(|resource| resource.role != resource::Role::Reported);
                let named = format!(" {}.{}", attribute.name, unquoted(name));
                error::UNKNOWN_RESOURCE.naming(named, format!("the resources are {known}"))
            })?),
            _ => {
                return Err(
                    error::UNDEFINED_ATTRIBUTE.because(format!("{} lists no resources", attribute.name))
                );
            }
        };
        let mut change = Self { attribute, resource, operation, value: Vec::new() };
        if operation != Operation::Unset {
            if change.kind() == Kind::Select {
                // Its faults have PBS errors of their own.
                setting.value.to_str_lossy().parse::<Select>()?;
            }
            change.value = change.kind().canonical(&setting.value).map_err(|bad| change.illegal(bad))?;
        }
        Ok(change)
    }

    fn kind(&self) -> Kind {
        self.resource.map_or(self.attribute.kind, |resource| resource.kind)
    }

    pub fn resource_name(&self) -> &'static str {
        self.resource.map_or("", |resource| resource.name)
    }

    /// `Priority` or `Resource_List.mem`.
    pub fn name(&self) -> String {
        match self.resource {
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
        let named: std::collections::BTreeSet<&[u8]> = items(&self.value).collect();
        let mut kept: Vec<&[u8]> = items(old).filter(|item| !named.contains(item)).collect();
        if adding {
            kept.extend(items(&self.value));
        }
        let list = (!kept.is_empty()).then(|| kind.canonical(&kept.join(separator)));
        list.transpose().map_err(|bad| self.illegal(bad))
    }
}
