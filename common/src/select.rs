//! The `select` resource: `2:ncpus=4:mem=8gb+1:ncpus=1`.

use std::{fmt, str::FromStr};

use qorum_proto::Refusal;

use crate::{
    catalogue::Catalogue,
    error, limits, quoted,
    resource::{self, Resource},
    unquoted, whole_number,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Select(pub Vec<Chunk>);

/// So many equal chunks. Each is placed whole on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub count: u32,
    /// Canonical values, in the order written.
    pub resources: Vec<(Resource, String)>,
}

impl Chunk {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.resources.iter().find(|(resource, _)| resource.name == name).map(|(_, value)| value.as_str())
    }

    /// The value of a count or a size.
    pub fn amount(&self, name: &str) -> Option<u64> {
        let (resource, value) = self.resources.iter().find(|(resource, _)| resource.name == name)?;
        resource.amount(value)
    }

    fn parse(text: &str, catalogue: &Catalogue) -> Result<Self, Refusal> {
        let mut parts = text.split(':').peekable();
        let count = match parts.next_if(|part| !part.contains('=')) {
            None => Some(1),
            Some("") => (!text.is_empty()).then_some(1),
            Some(count) => whole_number(count).filter(|count| *count > 0),
        };
        let mut chunk = Self { count: count.ok_or_else(|| malformed(text))?, resources: Vec::new() };
        for part in parts {
            let (name, value) =
                part.split_once('=').filter(|(_, value)| !value.is_empty()).ok_or_else(|| malformed(text))?;
            chunk.add(name, value, catalogue)?;
        }
        Ok(chunk)
    }

    pub fn add(&mut self, name: &str, value: &str, catalogue: &Catalogue) -> Result<(), Refusal> {
        if self.resources.len() >= limits::CHUNK_RESOURCES {
            let advice = format!("a chunk may name {} resources at most", limits::CHUNK_RESOURCES);
            return Err(error::ILLEGAL_VALUE.naming(" Resource_List.select", advice));
        }
        let named = || format!(": {}", unquoted(name));
        let resource = catalogue.find(name).ok_or_else(|| catalogue.unknown(name, named()))?;
        if !resource.is_in_chunks() {
            let advice = format!(
                "it is for the whole job: give it after a comma, as in select=1,{}=...",
                resource.name
            );
            return Err(error::INVALID_IN_SELECT.naming(named(), advice));
        }
        if self.get(&resource.name).is_some() {
            let advice = match resource.name == resource::CLUSTER {
                true => "name it once, and exclude other clusters as in cl_one=False:cl_two=False",
                false => "name each resource once in a chunk",
            };
            return Err(error::DUPLICATE_RESOURCE.naming(named(), advice));
        }
        let illegal = |bad| error::ILLEGAL_VALUE.naming(format!(" select.{}", resource.name), bad);
        let value = resource.wanted(value).map_err(illegal)?;
        self.resources.push((resource, value));
        Ok(())
    }
}

fn malformed(text: &str) -> Refusal {
    let advice =
        format!("{} is not a chunk: give a count and resources, such as 2:ncpus=4:mem=8gb", quoted(text));
    error::ILLEGAL_VALUE.naming(" Resource_List.select", advice)
}

impl Select {
    pub fn parse(text: &str, catalogue: &Catalogue) -> Result<Self, Refusal> {
        let chunks = text.split('+').map(|chunk| Chunk::parse(chunk, catalogue));
        Self::of(chunks.take(limits::CHUNKS as usize + 1).collect::<Result<_, _>>()?)
    }

    pub fn of(chunks: Vec<Chunk>) -> Result<Self, Refusal> {
        let select = Self(chunks);
        if select.chunk_count() > limits::CHUNKS {
            let advice = format!("a job may have {} chunks at most", limits::CHUNKS);
            return Err(error::ILLEGAL_VALUE.naming(" Resource_List.select", advice));
        }
        Ok(select)
    }

    pub fn chunk_count(&self) -> u64 {
        self.0.iter().map(|chunk| u64::from(chunk.count)).sum()
    }
}

/// Checks only the resources that are built in.
impl FromStr for Select {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        Self::parse(text, &Catalogue::OPEN)
    }
}

impl fmt::Display for Select {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, chunk) in self.0.iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { "+" }, chunk.count)?;
            chunk
                .resources
                .iter()
                .try_for_each(|(resource, value)| write!(f, ":{}={value}", resource.name))?;
        }
        Ok(())
    }
}
