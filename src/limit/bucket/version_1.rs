//! Reading what version 1 stored: one bucket, whatever the quota, under a key with no suffix.
//!
//! ```text
//! version (1) | 'tb' | as doubles: time (ms) | debt | parts to a token
//! ```
//!
//! Version 2 has keys of its own, since older instances answer 503 to a version they do not know.

use tokio::time::Instant;

use super::{Bucket, OtherQuotas, Quota};
use crate::{
    Key, Result, Store,
    clock::Timestamp,
    codec::wire::Reader,
    store::{Command, Reply},
};

pub(crate) struct Stored {
    bucket: Bucket,
    parts: f64,
}

/// Gives nothing for a key that is missing or holds something else.
pub(crate) async fn read(store: &Store, key: &Key, deadline: Instant) -> Result<Option<Stored>> {
    // Unlike `GET`, this does not fail on a key of another type.
    let command = Command::new("MGET").arg(key.bytes().clone());
    Ok(match store.command(key, command, deadline).await?.items() {
        [Reply::Bytes(value)] => Stored::decode(value),
        _ => None,
    })
}

impl Stored {
    fn decode(value: &[u8]) -> Option<Self> {
        let mut reader = Reader(value.strip_prefix(b"\x01tb")?);
        let [at, debt, parts] =
            [reader.array()?, reader.array()?, reader.array()?].map(f64::from_be_bytes);
        let bucket = Bucket { debt, at: Timestamp::from_millis(at as u64) };
        (debt.is_finite() && parts >= 1.0).then_some(Self { bucket, parts })
    }

    /// The debt that carries over to `quota`. Of a sibling's bucket, only the period tells.
    pub(crate) fn debt(&self, quota: Quota, others: OtherQuotas, now: Timestamp) -> f64 {
        if others == OtherQuotas::Siblings && self.parts != quota.price(1) {
            return 0.0;
        }
        Bucket { debt: quota.convert(self.bucket.debt, self.parts), ..self.bucket }
            .debt_at(now, quota)
    }
}
