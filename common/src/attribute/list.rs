//! Attributes packed into one run of bytes, the same in memory, on disk and in a listing's `Row`.
//!
//! One allocation holds a whole job, and listing it is little more than a copy.

use std::{fmt, io::Write};

use bytes::Bytes;
use prost::encoding::{decode_varint, encode_varint};

use super::{Key, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry<'a> {
    pub key: Key,
    /// Empty unless the attribute lists resources.
    pub resource: &'a str,
    pub value: &'a [u8],
}

/// Unpacks attributes. It stops at bytes that are not well formed.
pub fn entries(mut packed: &[u8]) -> impl Iterator<Item = Entry<'_>> + Clone {
    std::iter::from_fn(move || {
        let ([high, low, resource_bytes], rest) = packed.split_first_chunk()?;
        let (resource, mut rest) = rest.split_at_checked(usize::from(*resource_bytes))?;
        let length = decode_varint(&mut rest).ok()?;
        let (value, rest) = rest.split_at_checked(usize::try_from(length).ok()?)?;
        packed = rest;
        let resource = if resource.is_empty() { "" } else { str::from_utf8(resource).ok()? };
        Some(Entry { key: Key(u16::from_be_bytes([*high, *low])), resource, value })
    })
}

/// Appends attributes to a buffer, in any order.
#[derive(Default)]
pub struct Packer {
    pub packed: Vec<u8>,
    scratch: Vec<u8>,
}

impl Packer {
    pub fn entry(&mut self, Entry { key, resource, value }: Entry) {
        let [high, low] = key.0.to_be_bytes();
        let resource_bytes = u8::try_from(resource.len()).expect("resource names are short");
        self.packed.extend_from_slice(&[high, low, resource_bytes]);
        self.packed.extend_from_slice(resource.as_bytes());
        encode_varint(value.len() as u64, &mut self.packed);
        self.packed.extend_from_slice(value);
    }

    pub fn text(&mut self, key: Key, value: impl AsRef<[u8]>) {
        self.entry(Entry { key, resource: "", value: value.as_ref() });
    }

    pub fn integer(&mut self, key: Key, value: impl itoa::Integer) {
        self.text(key, itoa::Buffer::new().format(value));
    }

    pub fn display(&mut self, key: Key, resource: &str, value: impl fmt::Display) {
        let mut scratch = std::mem::take(&mut self.scratch);
        scratch.clear();
        write!(scratch, "{value}").expect("a Vec has room");
        self.entry(Entry { key, resource, value: &scratch });
        self.scratch = scratch;
    }
}

/// The attributes of one object, each at most once. Clones share their bytes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Attributes(Bytes);

impl Attributes {
    pub fn from_packed(packed: Bytes) -> Self {
        Self(packed)
    }

    pub fn packed(&self) -> &Bytes {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> + Clone {
        entries(&self.0)
    }

    pub fn get(&self, key: Key) -> Option<&[u8]> {
        self.resource(key, "")
    }

    pub fn resource(&self, key: Key, resource: &str) -> Option<&[u8]> {
        self.iter().find(|entry| entry.key == key && entry.resource == resource).map(|entry| entry.value)
    }

    /// For kinds that are always UTF-8, which is all but `Text`, `Path` and `Environment`.
    pub fn text(&self, key: Key) -> Option<&str> {
        str::from_utf8(self.get(key)?).ok()
    }

    pub fn is_true(&self, key: Key) -> bool {
        self.get(key) == Some(b"True")
    }

    pub fn integer(&self, key: Key) -> Option<i64> {
        Kind::Count.number(self.get(key)?)
    }

    /// A built-in resource that is a count, a size in bytes or a duration in seconds.
    pub fn amount(&self, key: Key, resource: &str) -> Option<u64> {
        crate::resource::find(resource)?.amount(self.resource(key, resource)?)
    }

    pub fn set(&mut self, key: Key, value: impl AsRef<[u8]>) {
        self.set_resource(key, "", value);
    }

    pub fn set_resource(&mut self, key: Key, resource: &str, value: impl AsRef<[u8]>) {
        *self = self.iter().chain([Entry { key, resource, value: value.as_ref() }]).collect();
    }

    pub fn retain(&mut self, keep: impl Fn(&Entry) -> bool) {
        *self = self.iter().filter(keep).collect();
    }
}

/// The result is in order of key and resource, and of equal ones the last is kept.
impl<'a> FromIterator<Entry<'a>> for Attributes {
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Self {
        let mut entries: Vec<Entry> = entries.into_iter().collect();
        entries.sort_by_key(|entry| (entry.key, entry.resource));
        let mut packer = Packer::default();
        packer.packed.reserve(entries.iter().map(|entry| 4 + entry.resource.len() + entry.value.len()).sum());
        for same in entries.chunk_by(|a, b| (a.key, a.resource) == (b.key, b.resource)) {
            packer.entry(same[same.len() - 1]);
        }
        Self(packer.packed.into_boxed_slice().into())
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let entries = self.iter().map(|entry| ((entry.key.0, entry.resource), bstr::BStr::new(entry.value)));
        f.debug_map().entries(entries).finish()
    }
}
