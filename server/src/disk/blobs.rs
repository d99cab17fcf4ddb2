//! Scripts or environments, by digest.
//!
//! Digests come in no order, and sled rewrites a key's neighbours with it. So large contents are stored in the
//! order of their arrival, and only their places by digest.

use anyhow::Result;
use bytes::Bytes;

use super::database::Table;

const SMALL_BYTES: usize = 256;

pub struct Blobs {
    small: Table,
    /// The key in `large`.
    places: Table,
    large: Table,
}

impl Blobs {
    pub fn open(database: &sled::Db, name: &str) -> Result<Self> {
        let table = |suffix| Table::open(database, &format!("{name}{suffix}"));
        Ok(Self { small: table("")?, places: table("_places")?, large: table("_large")? })
    }

    pub fn get(&self, digest: &[u8]) -> Result<Option<Bytes>> {
        Ok(match self.places.get(digest)? {
            Some(place) => self.large.get(&place)?,
            None => self.small.get(digest)?,
        })
    }

    /// Its place is noted first and forgotten last, so that a crash leaves no content that nothing names.
    pub fn add(&self, digest: &[u8], content: &[u8], arrival: u64) -> Result<()> {
        if content.len() <= SMALL_BYTES {
            return Ok(self.small.put(digest, content)?);
        }
        let place = match self.places.get(digest)? {
            Some(place) if self.large.get(&place)?.is_some() => return Ok(()),
            Some(place) => place,
            None => [&arrival.to_be_bytes(), digest].concat().into(),
        };
        self.places.put(digest, &place)?;
        Ok(self.large.put(&place, content)?)
    }

    pub fn remove(&self, digest: &[u8]) -> Result<()> {
        if let Some(place) = self.places.get(digest)? {
            self.large.remove(&place)?;
            self.places.remove(digest)?;
        }
        Ok(self.small.remove(digest)?)
    }

    pub fn digests(&self) -> impl Iterator<Item = Result<Bytes>> {
        self.small.range(..).chain(self.places.range(..)).map(|item| Ok(item?.0))
    }

    /// Each digest with its content.
    pub fn all(&self) -> impl Iterator<Item = Result<(Bytes, Bytes)>> {
        let large = self
            .large
            .range(..)
            .map(|item| item.map(|(place, content)| (place.slice(size_of::<u64>()..), content)));
        self.small.range(..).chain(large).map(|item| Ok(item?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_of_any_size_are_kept_once_and_removed_whole() {
        let blobs = Blobs::open(&sled::Config::new().temporary(true).open().unwrap(), "blobs").unwrap();
        let contents = [0, SMALL_BYTES, SMALL_BYTES + 1, 9000].map(|size| Bytes::from(vec![7; size]));
        for arrival in [5, 3] {
            (0..)
                .zip(&contents)
                .for_each(|(digest, content)| blobs.add(&[digest], content, arrival).unwrap());
        }
        assert_eq!([0, 1, 2, 3].map(|digest| blobs.get(&[digest]).unwrap().unwrap()), contents);
        let all: Vec<_> =
            blobs.all().map(|blob| blob.map(|(digest, content)| (digest[0], content)).unwrap()).collect();
        assert_eq!(all, Vec::from_iter((0..).zip(contents)));
        blobs.digests().for_each(|digest| blobs.remove(&digest.unwrap()).unwrap());
        assert_eq!((blobs.all().count(), blobs.digests().count()), (0, 0));
    }
}
