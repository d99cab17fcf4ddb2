//! A query's filters, tested against a row.

use qorum_common::{
    attribute::{self, Key, Kind, Object, entries},
    catalogue::Catalogue,
    error, unquoted,
};
use qorum_proto::{Query, Refusal, filter::Test};

struct Filter<'a> {
    key: Key,
    resource: String,
    kind: Kind,
    test: Test,
    values: Vec<std::borrow::Cow<'a, [u8]>>,
}

pub struct Filters<'a>(Vec<Filter<'a>>);

impl<'a> Filters<'a> {
    pub fn new(object: Object, query: &'a Query, catalogue: &Catalogue) -> Result<Self, Refusal> {
        let filters = query.filters.iter().map(|filter| {
            let attribute =
                u16::try_from(filter.key).ok().and_then(|key| attribute::by_key(object, Key(key)));
            let attribute = attribute.ok_or(error::UNDEFINED_ATTRIBUTE)?;
            let (resource, kind) = match catalogue.find(&filter.resource) {
                _ if !attribute.kind.lists_resources() => (String::new(), attribute.kind),
                Some(resource) => (resource.name.into(), resource.kind),
                None => {
                    return Err(
                        catalogue.unknown(&filter.resource, format!(": {}", unquoted(&filter.resource)))
                    );
                }
            };
            let values = filter.values.iter().map(|value| match kind.canonical(value) {
                Ok(canonical) => Ok(canonical.into()),
                // A name that no job can have matches none; a bad number is a mistake.
                Err(_) if !kind.is_number() => Ok(value[..].into()),
                Err(bad) => Err(error::ILLEGAL_VALUE.because(bad)),
            });
            Ok(Filter {
                key: attribute.key,
                kind,
                test: filter.test(),
                values: values.collect::<Result<_, _>>()?,
                resource,
            })
        });
        Ok(Self(filters.collect::<Result<_, _>>()?))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn read(&self, key: Key) -> bool {
        self.0.iter().any(|filter| filter.key == key)
    }

    /// The values that an attribute must have one of, if a filter says so.
    pub fn required(&self, key: Key) -> Option<impl ExactSizeIterator<Item = &[u8]>> {
        let filter = self.0.iter().find(|filter| filter.key == key && filter.test == Test::Equal)?;
        Some(filter.values.iter().map(|value| &**value))
    }

    pub fn pass(&self, packed: &[u8]) -> bool {
        self.0.iter().all(|filter| {
            let found =
                entries(packed).find(|entry| entry.key == filter.key && entry.resource == filter.resource);
            let Some(entry) = found else { return matches!(filter.test, Test::Absent | Test::NotEqual) };
            let mut orders = filter.values.iter().map(|value| filter.kind.compare(entry.value, value));
            match filter.test {
                Test::Equal => orders.any(|order| order.is_eq()),
                Test::NotEqual => orders.any(|order| order.is_ne()),
                Test::Less => orders.any(|order| order.is_lt()),
                Test::LessOrEqual => orders.any(|order| order.is_le()),
                Test::Greater => orders.any(|order| order.is_gt()),
                Test::GreaterOrEqual => orders.any(|order| order.is_ge()),
                Test::Present => true,
                Test::Absent => false,
            }
        })
    }
}
