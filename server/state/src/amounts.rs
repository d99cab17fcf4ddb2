//! How much there is of each resource that is counted.

use std::{array, ops};

use qorum_common::resource::{self, CONSUMED, Resource};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amounts {
    /// In the order of the table.
    built_in: [u64; CONSUMED],
    /// In order of name, with no zeros.
    site: Vec<(Resource, u64)>,
}

fn position(name: &str) -> Option<usize> {
    resource::TABLE[..CONSUMED].iter().position(|resource| resource.name == name)
}

impl Amounts {
    pub fn ncpus(&self) -> u64 {
        self.built_in[0]
    }

    pub fn shared_scratch(&self) -> u64 {
        self.built_in[5]
    }

    /// For a resource that is built in.
    pub fn with(mut self, name: &'static str, amount: u64) -> Self {
        self.built_in[position(name).expect("it is consumed")] = amount;
        self
    }

    pub fn get(&self, name: &str) -> u64 {
        position(name).map_or_else(|| self.of_site(name), |at| self.built_in[at])
    }

    fn of_site(&self, name: &str) -> u64 {
        self.find(name).map_or(0, |at| self.site[at].1)
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.site.binary_search_by(|(known, _)| known.name.as_str().cmp(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Resource, u64)> {
        resource::TABLE
            .iter()
            .zip(self.built_in)
            .chain(self.site.iter().map(|(resource, amount)| (resource, *amount)))
    }

    /// Each of these with the other's amount of it.
    pub fn beside<'a>(&'a self, other: &Self) -> impl Iterator<Item = (&'a Resource, u64, u64)> {
        let others =
            other.built_in.into_iter().chain(self.site.iter().map(|(it, _)| other.of_site(&it.name)));
        self.iter().zip(others).map(|((resource, own), other)| (resource, own, other))
    }

    pub fn fits_in(&self, other: &Self) -> bool {
        self.beside(other).all(|(_, own, other)| own <= other)
    }

    pub fn times(&self, count: u64) -> Self {
        let mut product = self.clone();
        let amounts = product.built_in.iter_mut().chain(product.site.iter_mut().map(|(_, amount)| amount));
        amounts.for_each(|amount| *amount = amount.saturating_mul(count));
        product
    }

    pub(crate) fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        self.built_in = array::from_fn(|at| operation(self.built_in[at], other.built_in[at]));
        for (resource, amount) in &other.site {
            self.put(resource, operation(self.of_site(&resource.name), *amount));
        }
    }

    fn put(&mut self, resource: &Resource, amount: u64) {
        match (position(&resource.name), self.find(&resource.name), amount) {
            (Some(at), ..) => self.built_in[at] = amount,
            (_, Ok(at), 0) => drop(self.site.remove(at)),
            (_, Ok(at), _) => self.site[at].1 = amount,
            (_, Err(_), 0) => {}
            (_, Err(at), _) => self.site.insert(at, (resource.clone(), amount)),
        }
    }
}

impl<'a> FromIterator<(&'a Resource, u64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (&'a Resource, u64)>>(items: I) -> Self {
        let mut amounts = Self::default();
        items.into_iter().for_each(|(resource, amount)| amounts.put(resource, amount));
        amounts
    }
}

impl ops::AddAssign<&Self> for Amounts {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }
}

/// Stops at zero: an administrator may shrink a node under its jobs.
impl ops::SubAssign<&Self> for Amounts {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, u64::saturating_sub);
    }
}

impl ops::Add<&Self> for Amounts {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
    }
}

impl ops::Sub<&Self> for Amounts {
    type Output = Self;

    fn sub(mut self, other: &Self) -> Self {
        self -= other;
        self
    }
}
