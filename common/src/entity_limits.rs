//! Limits for users, groups, projects and everyone: `[u:PBS_GENERIC=10],[g:chem=50],[o:PBS_ALL=200]`.

use crate::{BadValue, attribute::Kind};

/// Each user, group or project that has no limit of its own.
pub const GENERIC: &str = "PBS_GENERIC";
pub const EVERYONE: &str = "PBS_ALL";

/// The letter, the name and the value, which is missing where a limit is only named.
fn split(item: &str) -> Option<(char, &str, Option<&str>)> {
    let (letter, rest) = item.trim().strip_prefix('[')?.strip_suffix(']')?.split_once(':')?;
    let (name, value) = rest.split_once('=').map_or((rest, None), |(name, value)| (name, Some(value.trim())));
    Some((letter.trim().parse().ok()?, name.trim().trim_matches(['"', '\'']), value))
}

/// `values` is the kind of the limits themselves. With none, they may be left out.
pub fn canonical(list: &str, values: Option<Kind>) -> Result<String, BadValue> {
    let item = |item: &str| {
        let bad = || {
            BadValue::new(
                item,
                "a limit",
                "give [u:NAME=N], [g:...], [p:...], with PBS_GENERIC for each, or [o:PBS_ALL=N]",
            )
        };
        let (letter, name, value) = split(item).ok_or_else(bad)?;
        let is_name = !name.is_empty() && !name.contains(|it: char| it.is_control() || "[]".contains(it));
        if !is_name || !"ugpo".contains(letter) || (letter == 'o') != (name == EVERYONE) {
            return Err(bad());
        }
        match (value, values) {
            (Some(value), Some(kind)) => Ok(format!("[{letter}:{name}={}]", kind.canonical_text(value)?)),
            (Some(value), None) => Ok(format!("[{letter}:{name}={}]", Kind::Phrase.canonical_text(value)?)),
            (None, None) => Ok(format!("[{letter}:{name}]")),
            (None, Some(_)) => Err(bad()),
        }
    };
    Ok(list.split(',').map(item).collect::<Result<Vec<_>, _>>()?.join(","))
}

/// Each letter, name and value.
pub fn items(list: &str) -> impl Iterator<Item = (char, &str, &str)> {
    list.split(',').filter_map(split).filter_map(|(letter, name, value)| Some((letter, name, value?)))
}

/// The limit for one name, and whether it is that name's own.
pub fn find<'a>(list: &'a str, letter: char, name: &str) -> Option<(&'a str, bool)> {
    let of = |wanted: &str| list.rsplit(',').filter_map(split).find(|it| (it.0, it.1) == (letter, wanted))?.2;
    of(name).map(|own| (own, true)).or_else(|| Some((of(GENERIC)?, false)))
}
