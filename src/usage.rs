//! Keys and memory by `type:table`, for the `cloakroom` command.

use std::{cmp::Reverse, collections::HashMap};

use bytes::Bytes;
use futures_util::future::try_join_all;
use serde::Serialize;

use crate::{Result, Store, store::Reply};

const SAMPLE: usize = 200;
/// Another app's `user:42:name` would make a table of each user.
const MAX_FOREIGN_TABLES: usize = 200;
const MAX_TABLES: usize = 10_000;
const OWN_TYPES: [&str; 10] = [
    "admission",
    "bloom",
    "cache",
    "code",
    "code-block",
    "code-mailbox",
    "limit",
    "lock",
    "queue",
    "session",
];
const OTHER: &[u8] = b"(other)";

/// The keys of one `type:table`, as [`Store::usage`] reports them.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The `type:table`, with odd bytes escaped.
    pub table: String,
    /// How many keys were found.
    pub keys: u64,
    /// Their memory, estimated from `sampled` keys.
    pub bytes: u64,
    /// How many keys were measured.
    pub sampled: u64,
}

#[derive(Default)]
struct Tally {
    keys: u64,
    sample: Vec<Bytes>,
}

impl Tally {
    /// Reservoir sampling: each key so far is equally likely to be in the sample.
    fn add(&mut self, key: &[u8]) {
        self.keys += 1;
        if self.sample.len() < SAMPLE {
            self.sample.push(Bytes::copy_from_slice(key));
        } else if let Some(slot) = self.sample.get_mut(rand::random_range(0..self.keys) as usize) {
            *slot = Bytes::copy_from_slice(key);
        }
    }
}

/// All before the condition of `[namespace:]type:table:condition`, and how many rows may precede it.
fn table_of(key: &[u8]) -> Option<(&[u8], usize)> {
    let mut parts = key.rsplit(|&byte| byte == b':');
    let (condition, _, kind) = (parts.next()?, parts.next()?, parts.next()?);
    let is_own = OWN_TYPES.iter().any(|own| own.as_bytes() == kind);
    let room = if is_own { MAX_TABLES } else { MAX_FOREIGN_TABLES };
    parts.nth(1).is_none().then(|| (&key[..key.len() - condition.len() - 1], room))
}

impl Store {
    /// The tables of this namespace, largest first. `progress` is told the keys counted so far.
    ///
    /// It walks every master with `SCAN`, so it is for operators, not for requests.
    pub async fn usage(&self, mut progress: impl FnMut(u64)) -> Result<Vec<Usage>> {
        let blank = self.key("", "", "");
        let prefix = blank.as_str().strip_suffix("::").unwrap_or_default();
        let redis = self.redis()?;
        let (mut tallies, mut seen) = (HashMap::<Vec<u8>, Tally>::new(), 0);
        let count = |keys: &[Reply]| {
            for key in keys {
                let Reply::Bytes(key) = key else { continue };
                let table = key
                    .strip_prefix(prefix.as_bytes())
                    .and_then(table_of)
                    .filter(|(table, room)| tallies.len() < *room || tallies.contains_key(*table))
                    .map_or(OTHER, |(table, _)| table);
                tallies.entry(table.to_vec()).or_default().add(key);
                seen += 1;
            }
            progress(seen);
        };
        redis.scan(&format!("{prefix}*"), count).await?;

        let mut rows = Vec::new();
        for (table, Tally { keys, sample }) in tallies {
            let sizes = try_join_all(sample.into_iter().map(|key| redis.memory_of(key))).await?;
            let sampled = sizes.iter().flatten().count() as u64;
            let sum = sizes.iter().flatten().sum::<u64>();
            let bytes = sum.saturating_mul(keys) / sampled.max(1);
            rows.push(Usage { table: table.escape_ascii().to_string(), keys, bytes, sampled });
        }
        rows.sort_by_cached_key(|row| (Reverse(row.bytes), row.table.clone()));
        Ok(rows)
    }
}
