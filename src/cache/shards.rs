//! Spreading a cache over several stores.

use std::{collections::HashSet, iter, sync::Arc};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::generation::Generations;
use crate::{Error, Key, Result, Store, clock::Timestamp, key::Prefix};

/// A longer key is stored as its hash, so that a visitor's input cannot fill Redis with keys.
const MAX_PLAIN_LEN: usize = 128;

/// The stores that a cache is spread over, by rendezvous hashing. A lone [`Store`] converts to it.
///
/// A key's place depends only on the key, the table and the stores' names, not on their order or
/// addresses. Adding a fourth store to three moves a quarter of the keys, all to the new one.
#[derive(Clone, Debug)]
pub struct Shards {
    /// The one that is read comes first.
    rings: Vec<Vec<(String, Store)>>,
}

impl Shards {
    /// Takes each store with a name, which must be the same on every instance.
    pub fn new(stores: impl IntoIterator<Item = (impl Into<String>, Store)>) -> Self {
        let ring = stores.into_iter().map(|(name, store)| (name.into(), store)).collect();
        Self { rings: vec![ring] }
    }

    /// Also deletes a changed key from where `other` has it, for instances that read from there.
    ///
    /// To change the stores in a rolling deploy, roll out three times: `old.also_invalidate(new)`,
    /// then `new.also_invalidate(old)`, then `new` alone.
    #[must_use]
    pub fn also_invalidate(mut self, other: Self) -> Self {
        self.rings.extend(other.rings);
        self
    }
}

impl From<Store> for Shards {
    fn from(store: Store) -> Self {
        Self::new([("", store)])
    }
}

/// Where one cache's keys are.
pub(super) struct Layout {
    /// Never empty, and neither is any ring.
    rings: Vec<Vec<Shard>>,
}

struct Shard {
    name: String,
    seed: u64,
    store: Store,
    table: Prefix,
    generations: Arc<Generations>,
}

/// A key in the store that holds it.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) store: Store,
    pub(super) key: Key,
    pub(super) generations: Arc<Generations>,
}

impl Layout {
    pub(super) fn new(shards: Shards, table: &str) -> Result<Self> {
        let ring = |stores: Vec<(String, Store)>| {
            let names: HashSet<_> = stores.iter().map(|(name, _)| name).collect();
            if stores.is_empty() || names.len() < stores.len() {
                return Err(Error::config(
                    "the shards are empty or repeat a name; give each store a name of its own",
                ));
            }
            let shard = |(name, store): (String, Store)| {
                let (seed, table) =
                    (xxh3_64(format!("{table}:{name}").as_bytes()), store.prefix("cache", table));
                let generations = Generations::new(store.clone(), table.reserved_key("generation"));
                Shard { name, seed, store, table, generations }
            };
            Ok(stores.into_iter().map(shard).collect())
        };
        Ok(Self { rings: shards.rings.into_iter().map(ring).collect::<Result<_>>()? })
    }

    /// Where this instance reads and stores `id`.
    pub(super) fn home(&self, id: &str) -> Place {
        owner(&self.rings[0], id).place(id)
    }

    /// Where any instance may have stored `id`, with its [home](Self::home) first.
    pub(super) fn places(&self, id: &str) -> Vec<Place> {
        let home = owner(&self.rings[0], id);
        let others = self.rings[1..].iter().map(|ring| owner(ring, id));
        let shards = iter::once(home).chain(others.filter(|shard| shard.name != home.name));
        shards.map(|shard| shard.place(id)).collect()
    }

    /// The table's generation in each store.
    pub(super) fn generations(&self) -> Vec<&Generations> {
        self.rings.iter().flatten().map(|shard| &*shard.generations).collect()
    }

    /// The time on one store's clock.
    pub(super) fn now(&self) -> Timestamp {
        self.rings[0][0].store.now()
    }
}

fn owner<'a>(ring: &'a [Shard], id: &str) -> &'a Shard {
    let score = |shard: &&Shard| xxh3_64_with_seed(id.as_bytes(), shard.seed);
    ring.iter().max_by_key(score).expect("`Layout::new` refuses an empty ring")
}

impl Shard {
    fn place(&self, id: &str) -> Place {
        let key = match id.len() {
            ..=MAX_PLAIN_LEN => self.table.key(id),
            _ => self.table.reserved_key(&URL_SAFE_NO_PAD.encode(Sha256::digest(id))),
        };
        Place { store: self.store.clone(), key, generations: self.generations.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(names: &str, keys: u32) -> String {
        let shards = Shards::new(names.chars().map(|name| (name, Store::memory())));
        let ring = &Layout::new(shards, "orders").unwrap().rings[0];
        (0..keys).map(|id| owner(ring, &id.to_string()).name.as_str()).collect()
    }

    #[test]
    fn placement_is_pinned_and_ignores_order() {
        assert_eq!([owners("abc", 20), owners("cab", 20)], ["caacbababbabaacbacab"; 2]);
    }

    #[test]
    fn a_fourth_server_takes_a_quarter_of_the_keys_and_no_other_key_moves() {
        let (three, four) = (owners("abc", 100_000), owners("abcd", 100_000));
        assert!(three.chars().zip(four.chars()).all(|(was, is)| was == is || is == 'd'));
        let shares = ['a', 'b', 'c', 'd'].map(|name| four.matches(name).count());
        println!("{shares:?}");
        assert!(shares.iter().all(|share| (24_000..26_000).contains(share)));
    }
}
