//! Shared lists. A fleet repeats the same owners, labels and config references on every cluster.

use std::{fmt, hash::Hash, ops::Deref, slice};

use internment::ArcIntern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub trait Item: Eq + Hash + Send + Sync + 'static {}

impl<T: Eq + Hash + Send + Sync + 'static> Item for T {}

/// An immutable list of pointer size. Equal lists share one allocation, freed with the last.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct List<T: Item>(Option<ArcIntern<Box<[T]>>>);

impl<T: Item + Clone> List<T> {
    /// Replaces this list by an edited copy.
    pub fn edit(&mut self, edit: impl FnOnce(&mut Vec<T>)) {
        let mut items = self.to_vec();
        edit(&mut items);
        *self = items.into();
    }
}

impl<T: Item> Default for List<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Item> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self((!items.is_empty()).then(|| ArcIntern::new(items.into())))
    }
}

impl<T: Item> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: Item> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_ref().map_or(&[], |items| items)
    }
}

impl<'a, T: Item> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Item + fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl<T: Item + Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de, T: Item + Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        crate::api::list(from).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lists_share_their_memory_until_one_is_edited() {
        let [a, mut b, none] =
            ["[1, 2]", "[1,2]", "null"].map(|json| serde_json::from_str::<List<u8>>(json).unwrap());
        assert_eq!(a.as_ptr(), b.as_ptr());
        b.edit(Vec::clear);
        assert_eq!((&*a, b), (&[1, 2][..], none));
    }
}
