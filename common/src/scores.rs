//! Lists of names with numbers: `ana=10,ben=-2.5`.

use crate::BadValue;

const LARGEST: f64 = 1e9;

/// With no `names`, any will do. `-=` needs no numbers.
pub fn canonical(list: &str, names: &[&str], needs_numbers: bool) -> Result<String, BadValue> {
    let item = |item: &str| {
        let (name, number) = item.split_once('=').map_or((item, None), |(name, it)| (name, Some(it)));
        let name = match names.iter().find(|known| known.eq_ignore_ascii_case(name.trim())) {
            Some(known) => known,
            None if names.is_empty() && !name.trim().is_empty() && !name.contains(char::is_control) => {
                name.trim()
            }
            None if names.is_empty() => return Err(BadValue::new(item, "a score", "give NAME=NUMBER")),
            None => return Err(BadValue::new(name, "a term", &format!("give {}", names.join(", ")))),
        };
        match number.map(|number| number.trim().parse::<f64>()) {
            Some(Ok(number)) if number.abs() <= LARGEST => Ok(format!("{name}={number}")),
            None if !needs_numbers => Ok(name.to_owned()),
            _ => Err(BadValue::new(item, "a score", "give NAME=NUMBER, from -1e9 to 1e9")),
        }
    };
    Ok(list.split(',').map(item).collect::<Result<Vec<_>, _>>()?.join(","))
}

pub fn items(list: &str) -> impl Iterator<Item = (&str, f64)> {
    list.split(',')
        .filter_map(|item| item.split_once('=').and_then(|(name, it)| Some((name, it.parse().ok()?))))
}
