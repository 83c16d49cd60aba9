//! The [`Table`] handle.

use std::{
    borrow::Borrow,
    fmt::{self, Display},
    marker::PhantomData,
    ops::RangeInclusive,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use super::record::{Record, Removal};
use crate::{
    Error, ErrorKind, Key, Result, Store,
    codec::Value,
    key::{Prefix, app_kind},
    settings,
    store::{Cell, Change, Durability, Snapshot},
};

const TTLS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(3650 * 24 * 3600);
/// In bytes of JSON.
const MAX_VALUE_SIZE: usize = 8 << 20;

/// The app's own values of one type, under the keys `kind:table:key`. Clones are cheap.
///
#[doc = include_str!("../../docs/tables.md")]
pub struct Table<T> {
    store: Store,
    prefix: Prefix,
    values: PhantomData<fn() -> T>,
}

impl Store {
    /// Gives the [`Table`] whose keys start with `kind:table:`. It costs no round trip.
    pub fn table<T: Serialize + DeserializeOwned>(&self, kind: &str, table: &str) -> Table<T> {
        let prefix = self.prefix(&app_kind(kind), table);
        Table { store: self.clone(), prefix, values: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    /// Gives the value at `key`, in one round trip.
    pub async fn get(&self, key: impl Display) -> Result<Option<T>> {
        let key = self.key(key);
        let known = self.store.read(&key, self.store.deadline()).await?;
        Record::decode(known.cell())?.map(|it| it.value.decode(self.what())).transpose()
    }

    /// Stores `value` for `ttl`, in place of any other. It costs one round trip for a new key, and
    /// two for one in use.
    pub async fn set(&self, key: impl Display, value: impl Borrow<T>, ttl: Duration) -> Result<()> {
        check_ttl(ttl)?;
        let (key, (value, _)) = (self.key(key), self.encode(value.borrow())?);
        let rule = |cell: Option<&Cell>, now| {
            // What a newer release wrote is left alone.
            Record::decode(cell)?;
            let (id, value) = (rand::random(), value.borrowed());
            Ok((Record { id, value, deadline: now + ttl, written: now }.put(), ()))
        };
        let (unused, deadline) = (Snapshot::default(), self.store.deadline());
        let stored = self.store.modify_from(&key, &unused, Durability::Normal, deadline, rule);
        stored.await.map(drop)
    }

    /// Replaces the value with what `change` makes of it, atomically, and gives the new value.
    ///
    /// A new value lasts for `ttl`, and one that exists keeps its deadline. `change` runs again if
    /// another instance was faster, so it must have no other effect. It costs two round trips.
    pub async fn update(
        &self,
        key: impl Display,
        ttl: Duration,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T> {
        check_ttl(ttl)?;
        let key = self.key(key);
        let rule = |cell: Option<&Cell>, now| {
            let old = Record::decode(cell)?;
            let before = old.map(|old| old.value.decode_lossless(self.what())).transpose()?;
            let (value, after) = self.encode(&change(before))?;
            let (id, deadline) =
                old.map_or_else(|| (rand::random(), now + ttl), |old| (old.id, old.deadline));
            Ok((Record { id, value: value.borrowed(), deadline, written: now }.put(), after))
        };
        self.store.modify(&key, Durability::Normal, self.store.deadline(), rule).await
    }

    /// Removes the value and gives it. Of all who take it, on any instance, at most one gets it.
    ///
    /// It costs two round trips and waits for Redis's replicas. After
    /// [`Unconfirmed`](ErrorKind::Unconfirmed) or a cancellation, the value may be gone though
    /// nobody got it.
    pub async fn take(&self, key: impl Display) -> Result<Option<T>> {
        let key = self.key(key);
        let rule = |cell: Option<&Cell>, now| -> Result<_> {
            let Some(record) = Record::decode(cell)? else { return Ok((Change::Keep, None)) };
            let (value, removal) = (record.value.decode_lossless(self.what())?, record.removal());
            Ok((removal.put(now), Some((value, removal))))
        };
        let taken = self.store.modify(&key, Durability::Critical, self.store.deadline(), rule);
        let (value, removal) = taken.await?.unzip();
        self.keep_removed(&key, removal);
        Ok(value)
    }

    /// Removes the value, whatever its type. Safe to call again after an error.
    ///
    /// It costs two round trips and waits for Redis's replicas.
    pub async fn delete(&self, key: impl Display) -> Result<()> {
        let (key, mut removal) = (self.key(key), None);
        // An empty key is deleted too, since the replicas may not have seen an earlier attempt.
        let rule = |cell: Option<&Cell>, _| {
            removal = Record::decode(cell)?.map(Record::removal).or(removal);
            Ok((Change::Delete, ()))
        };
        let deleted = self.store.modify(&key, Durability::Critical, self.store.deadline(), rule);
        let deleted: Result<()> = deleted.await;
        if !deleted.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unconfirmed) {
            self.keep_removed(&key, removal);
        }
        deleted
    }

    fn keep_removed(&self, key: &Key, removal: Option<Removal>) {
        let Some(removal) = removal else { return };
        let rule = move |_: &Key, cell: Option<&Cell>, _| removal.replay(cell);
        self.store.replay_after_data_loss(key, removal.until, rule);
    }

    fn key(&self, key: impl Display) -> Key {
        self.prefix.key(&key.to_string())
    }

    /// Names a value in an error. Its key may be a secret.
    fn what(&self) -> impl Display + '_ {
        What(&self.prefix)
    }

    fn encode(&self, value: &T) -> Result<(Value, T)> {
        let (value, read) = Value::encode_exact(value, self.what())?;
        match value.borrowed().json_len() {
            ..=MAX_VALUE_SIZE => Ok((value, read)),
            size => Err(Error::new(
                ErrorKind::TooLarge,
                format!("{} has {size} bytes, and the limit is {MAX_VALUE_SIZE}", self.what()),
            )),
        }
    }
}

fn check_ttl(ttl: Duration) -> Result<()> {
    settings::within("ttl", ttl, TTLS)
        .map_err(|error| Error::new(ErrorKind::InvalidInput, error.to_string()))
}

struct What<'a>(&'a Prefix);

impl Display for What<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a value at `{}*`", self.0.key(""))
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), prefix: self.prefix.clone(), values: PhantomData }
    }
}

impl<T> fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.prefix.key("").as_str()).finish()
    }
}
