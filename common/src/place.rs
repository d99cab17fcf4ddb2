//! The `place` resource: how a job's chunks spread over nodes, and whether it shares them.

use std::str::FromStr;

use smol_str::SmolStr;

use crate::BadValue;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrangement {
    #[default]
    Free,
    /// All chunks on one node.
    Pack,
    /// Each chunk on a node of its own.
    Scatter,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub arrangement: Arrangement,
    pub exclusive: bool,
    /// All of its nodes have the same value for this resource.
    pub group: Option<SmolStr>,
}

impl FromStr for Place {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (mut arrangement, mut exclusive, mut group) = (None, None, None);
        // A host is one node, so `vscatter` is `scatter` and `exclhost` is `excl`.
        let understood = text.split(':').all(|word| match word.to_ascii_lowercase().as_str() {
            "free" => arrangement.replace(Arrangement::Free).is_none(),
            "pack" => arrangement.replace(Arrangement::Pack).is_none(),
            "scatter" | "vscatter" => arrangement.replace(Arrangement::Scatter).is_none(),
            "shared" => exclusive.replace(false).is_none(),
            "excl" | "exclhost" => exclusive.replace(true).is_none(),
            word => word
                .strip_prefix("group=")
                .is_some_and(|name| !name.is_empty() && group.replace(name.into()).is_none()),
        });
        if !understood {
            let advice = "give one of free, pack, scatter and vscatter, one of shared, excl and exclhost, \
                          group=RESOURCE, or one of each, such as scatter:excl";
            return Err(BadValue::new(text, "a placement", advice));
        }
        Ok(Self {
            arrangement: arrangement.unwrap_or_default(),
            exclusive: exclusive.unwrap_or_default(),
            group,
        })
    }
}
