//! What the lists share: words to search for, an order and a page.

use std::{borrow::Cow, cmp::Ordering};

use crate::{
    Trouble,
    model::{Format, Order},
};

const CSV_ROWS: usize = 200_000;
const SLACK: usize = 16;
const MOST_WORDS: usize = 16;
const MOST_NAMES: usize = 1000;

pub struct Page {
    offset: usize,
    limit: usize,
}

impl Page {
    pub fn new(
        offset: Option<usize>,
        limit: Option<usize>,
        format: Option<Format>,
        [usual, most]: [usize; 2],
    ) -> Result<Self, Trouble> {
        let [usual, most] = if format == Some(Format::Csv) { [CSV_ROWS; 2] } else { [usual, most] };
        match limit.unwrap_or(usual) {
            limit if limit <= most => Ok(Self { offset: offset.unwrap_or(0), limit }),
            _ => Err(Trouble::BadRequest(format!("limit is {most} at most: ask for more with offset"))),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn of<T>(&self, all: impl IntoIterator<Item = T>) -> Vec<T> {
        all.into_iter().skip(self.offset).take(self.limit).collect()
    }

    /// How many there are, and the page. It sorts no more than that, and holds little more than all up to its end.
    /// No two items may compare equal, or pages could overlap.
    pub fn of_sorted<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        order: Order,
        compare: impl Fn(&T, &T) -> Ordering,
    ) -> (usize, Vec<T>) {
        let compare = |a: &T, b: &T| if order == Order::Asc { compare(a, b) } else { compare(b, a) };
        let end = self.offset.saturating_add(self.limit);
        let (mut total, mut all, mut has_bound) = (0, Vec::new(), false);
        items.into_iter().for_each(|item| {
            total += 1;
            // After a selection, the item just past the page's end stays in its place.
            if has_bound && compare(&item, &all[end]).is_ge() {
                return;
            }
            all.push(item);
            if all.len() > end.saturating_add(SLACK).saturating_mul(2) {
                all.select_nth_unstable_by(end, compare);
                all.truncate(end + 1);
                has_bound = true;
            }
        });
        if end < all.len() {
            all.select_nth_unstable_by(end, compare);
            all.truncate(end);
        }
        if self.offset >= all.len() {
            return (total, Vec::new());
        }
        all.select_nth_unstable_by(self.offset, compare);
        all[self.offset..].sort_unstable_by(compare);
        (total, all.split_off(self.offset))
    }
}

pub struct Words(Vec<String>);

impl Words {
    pub fn new(typed: Option<&str>) -> Result<Self, Trouble> {
        match typed.unwrap_or_default().split_whitespace().map(str::to_lowercase).collect::<Vec<_>>() {
            words if words.len() <= MOST_WORDS => Ok(Self(words)),
            _ => Err(Trouble::BadRequest(format!("q has more than {MOST_WORDS} words"))),
        }
    }

    pub fn sketch(&self) -> Sketch {
        Sketch::of(self.0.iter().map(String::as_str))
    }

    pub fn are_in(&self, texts: &[&str]) -> bool {
        self.0.iter().all(|word| texts.iter().any(|text| has(text, word)))
    }
}

/// A bit for each three letters in some texts. It rules most rows out of a search without fetching them from memory.
#[derive(Clone, Copy, Default)]
pub struct Sketch([u64; 3]);

impl Sketch {
    pub fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut sketch = Self::default();
        for text in texts {
            let text = if text.is_ascii() { Cow::Borrowed(text) } else { Cow::Owned(text.to_lowercase()) };
            for letters in text.as_bytes().windows(3) {
                let number = letters
                    .iter()
                    .fold(0, |number, letter| number << 8 | u32::from(letter.to_ascii_lowercase()));
                let bit = (number.wrapping_mul(0x9e37_79b1) >> 16) as usize % (64 * sketch.0.len());
                sketch.0[bit / 64] |= 1 << (bit % 64);
            }
        }
        sketch
    }

    pub fn may_hold(&self, wanted: &Self) -> bool {
        self.0.iter().zip(wanted.0).fold(0, |lacking, (has, wanted)| lacking | (wanted & !has)) == 0
    }
}

/// Most text is ASCII, which needs no lowered copy.
fn has(text: &str, word: &str) -> bool {
    match text.is_ascii() {
        true => text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes())),
        false => text.to_lowercase().contains(word),
    }
}

/// A list that is joined by commas, sorted.
pub fn names<'a>(parameter: &str, typed: &'a Option<String>) -> Result<Vec<&'a str>, Trouble> {
    let names = typed.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty());
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.dedup();
    let too_many = || Trouble::BadRequest(format!("{parameter} has more than {MOST_NAMES} names"));
    (names.len() <= MOST_NAMES).then_some(names).ok_or_else(too_many)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_word_must_be_in_some_text_in_any_case() {
        let finds = |typed| Words::new(Some(typed)).unwrap().are_in(&["Blast-7", "ÅSA"]);
        assert_eq!(["", " bLAST  åsa ", "t-7", "blast bob"].map(finds), [true, true, true, false]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_page_is_that_part_of_the_whole_sorted(mut all in prop::collection::vec(any::<u8>(), 0..600), offset in 0..120usize, limit in 0..40usize) {
            let page = Page { offset, limit };
            let part = page.of_sorted(all.clone(), Order::Desc, Ord::cmp);
            all.sort_by(|a, b| b.cmp(a));
            prop_assert_eq!(part, (all.len(), page.of(all)));
        }

        #[test]
        fn a_sketch_rules_out_no_text_that_has_the_words(text in "[aBİåÅΣ7-]{0,12}", typed in "[AbåÅσ7 ]{0,4}", at in 0..12usize) {
            for typed in [typed, text.chars().skip(at).take(5).collect()] {
                let words = Words::new(Some(&typed)).unwrap();
                prop_assert!(!words.are_in(&[&text]) || Sketch::of([&*text]).may_hold(&words.sketch()));
            }
        }
    }
}
