//! Token buckets.
//!
//! On Redis a bucket is changed by a script, not through [`Store::modify`](crate::Store::modify).
//! A conditional write succeeds only if no one else wrote during its round trip, so on a hot key an
//! instance that is further from Redis than the others can lose every time. A script has no loser.

mod rule;
mod take;
pub(crate) mod version_1;

pub(crate) use self::{
    rule::{Bucket, Quota},
    take::{OtherQuotas, Take},
};
