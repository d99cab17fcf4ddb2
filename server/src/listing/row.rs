//! Builds one row, with only the attributes that were asked for.

use std::fmt::Display;

use qorum_common::attribute::{self, Attribute, Entry, Key, Object, Packer};

/// A set of attribute keys.
#[derive(Clone, Copy, Default)]
pub struct Fields([u64; Key::LIMIT as usize / 64]);

impl Fields {
    pub fn of(object: Object, wanted: impl Fn(&Attribute) -> bool) -> Self {
        let mut fields = Self::default();
        attribute::table(object)
            .iter()
            .filter(|attribute| wanted(attribute))
            .for_each(|attribute| fields.add(attribute.key));
        fields
    }

    pub fn has(&self, Key(key): Key) -> bool {
        self.0.get(usize::from(key) / 64).is_some_and(|word| word >> (key % 64) & 1 == 1)
    }

    fn add(&mut self, Key(key): Key) {
        self.0[usize::from(key) / 64] |= 1 << (key % 64);
    }
}

pub struct Row {
    fields: Fields,
    /// The wanted attributes that have one.
    defaults: Vec<(Key, &'static str)>,
    packer: Packer,
}

impl Row {
    pub fn new(object: Object, wanted: impl Fn(&Attribute) -> bool) -> Self {
        let table = attribute::table(object).iter().filter(|attribute| wanted(attribute));
        let defaults = table.filter_map(|attribute| Some((attribute.key, attribute.default?))).collect();
        Self { fields: Fields::of(object, wanted), defaults, packer: Packer::default() }
    }

    pub fn clear(&mut self) {
        self.packer.packed.clear();
    }

    pub fn packed(&self) -> &[u8] {
        &self.packer.packed
    }

    pub fn wants(&self, key: Key) -> bool {
        self.fields.has(key)
    }

    pub fn wants_nothing(&self) -> bool {
        self.fields.0 == Fields::default().0
    }

    /// What an object has stored, and the table's defaults for what it has not.
    pub fn stored<'a>(&mut self, entries: impl Iterator<Item = Entry<'a>>) {
        let mut seen = Fields::default();
        for entry in entries.filter(|entry| self.fields.has(entry.key)) {
            seen.add(entry.key);
            self.packer.entry(entry);
        }
        for (key, default) in self.defaults.iter().filter(|(key, _)| !seen.has(*key)) {
            self.packer.text(*key, default);
        }
    }

    pub fn entry(&mut self, entry: Entry) {
        if self.wants(entry.key) {
            self.packer.entry(entry);
        }
    }

    pub fn text(&mut self, key: Key, value: impl AsRef<[u8]>) {
        self.entry(Entry { key, resource: "", value: value.as_ref() });
    }

    pub fn integer(&mut self, key: Key, value: impl Into<Option<i64>>) {
        if self.wants(key) {
            value.into().into_iter().for_each(|value| self.packer.integer(key, value));
        }
    }

    /// The value is formatted only if it is wanted.
    pub fn display(&mut self, key: Key, value: impl Display) {
        self.resource(key, "", value);
    }

    pub fn resource(&mut self, key: Key, resource: &str, value: impl Display) {
        if self.wants(key) {
            self.packer.display(key, resource, value);
        }
    }
}

/// Items with a separator between them.
pub fn joined<I: Iterator<Item: Display>>(separator: &str, items: impl Fn() -> I) -> impl Display {
    std::fmt::from_fn(move |f| {
        items()
            .enumerate()
            .try_for_each(|(at, item)| write!(f, "{}{item}", if at == 0 { "" } else { separator }))
    })
}
