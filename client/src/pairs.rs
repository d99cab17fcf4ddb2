//! Lists such as `mem=1gb,list='a,b',HOME`, which `-l`, `-v` and `-W` take.

use qorum_common::{BadValue, split_at_byte};

/// A name, and its value if `=` follows it.
pub type Pair = (Vec<u8>, Option<Vec<u8>>);

/// Quotes protect commas, and are removed. A backslash protects a comma or a quote, and is otherwise kept.
pub fn parse(list: &[u8]) -> Result<Vec<Pair>, BadValue> {
    let mut items = Vec::new();
    let mut item = Vec::new();
    let mut quote = None;
    let mut bytes = list.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => item.push(bytes.next_if(|next| b",'\"".contains(next)).unwrap_or(byte)),
            (_, Some(open)) if byte == open => quote = None,
            (b'\'' | b'"', None) => quote = Some(byte),
            (b',', None) => items.push(std::mem::take(&mut item)),
            _ => item.push(byte),
        }
    }
    if quote.is_some() {
        return Err(BadValue::new(list, "a list", "close the quote, or put a backslash before it"));
    }
    items.push(item);
    let pair = |item: &Vec<u8>| match split_at_byte(item, b'=') {
        Some((name, value)) => (name.trim_ascii().to_vec(), Some(value.to_vec())),
        None => (item.trim_ascii().to_vec(), None),
    };
    Ok(items.iter().map(pair).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn pair(name: &str, value: Option<&str>) -> Pair {
        (name.into(), value.map(Into::into))
    }

    #[test]
    fn quotes_and_backslashes_protect_commas() {
        let expected = [
            pair("list", Some("a,\"b\"")),
            pair("HOME", None),
            pair("C", Some("k=v,w")),
            pair("path", Some("a\\b")),
            pair("empty", Some("")),
        ];
        assert_eq!(parse(br#"list='a,"b"', HOME,C=k=v\,w,path=a\b,empty="#).unwrap(), expected);
    }

    #[test]
    fn an_open_quote_is_an_error() {
        assert!(parse(b"say=it's").unwrap_err().0.contains("close the quote"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn protected_values_come_back(pairs in prop::collection::vec(("[A-Z_]{1,5}", "[a-c ,='\"\n$é]{0,9}", 0..3), 1..5)) {
            let items = pairs.iter().map(|(name, value, style)| match style {
                0 => format!("{name}='{}'", value.replace('\'', "\\'")),
                1 => format!("{name}=\"{}\"", value.replace('"', "\\\"")),
                _ => format!("{name}={}", value.replace('"', "\\\"").replace('\'', "\\'").replace(',', "\\,")),
            });
            let expected: Vec<Pair> = pairs.iter().map(|(name, value, _)| pair(name, Some(value))).collect();
            prop_assert_eq!(parse(items.collect::<Vec<_>>().join(",").as_bytes()).unwrap(), expected);
        }
    }
}
