//! The `stagein` and `stageout` attributes: `local@host:path`, joined by commas.

use bstr::ByteSlice;

use crate::{BadValue, attribute::Kind};

const MOST_ITEMS: usize = 1000;
const PATH_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    /// On the job's first node.
    pub local: &'a [u8],
    pub host: &'a str,
    pub remote: &'a [u8],
}

pub fn parse(list: &[u8]) -> Result<Vec<Item<'_>>, BadValue> {
    if list.split_str(",").count() > MOST_ITEMS {
        return Err(BadValue::new(list, "a usable list", "give at most 1000 items: stage a folder instead"));
    }
    let advice = "give local@host:path, such as in.dat@login1:/data/in.dat";
    let items = list.split_str(",").map(<[u8]>::trim_ascii);
    items.map(|text| item(text).ok_or_else(|| BadValue::new(text, "a file to stage", advice))).collect()
}

/// Either path may have `@` and `:` of its own, so the host is the first name found between the two.
fn item(text: &[u8]) -> Option<Item<'_>> {
    let is_path = |path: &[u8]| (1..=PATH_BYTES).contains(&path.len()) && !path.contains(&0);
    text.find_iter("@").take_while(|at| *at <= PATH_BYTES).find_map(|at| {
        let (local, (host, remote)) = (&text[..at], text[at + 1..].split_once_str(":")?);
        let is_whole = is_path(local) && is_path(remote) && Kind::Word.canonical(host).is_ok();
        is_whole.then_some(Item { local, host: str::from_utf8(host).ok()?, remote })
    })
}
