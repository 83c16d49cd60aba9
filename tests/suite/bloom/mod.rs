//! The Bloom filter: above all, that it never calls an item absent that was added.

mod faults;
mod sharing;

use std::{convert::Infallible, ops::Range, time::Duration};

use cloakroom::{Store, bloom::BloomFilter};
use futures_util::future::join_all;

use crate::support::{Backend, Server};

const KEY: &str = "bloom:orders:bits";
const UNKNOWN: u32 = 999_999_999;

fn sized(store: Store, capacity: u64) -> BloomFilter {
    BloomFilter::builder(store, "orders").capacity(capacity).error_rate(1e-6).build().unwrap()
}

async fn instance(backend: &Backend) -> BloomFilter {
    sized(backend.store().await, 20_000)
}

async fn connect(server: &Server) -> BloomFilter {
    let builder = Store::builder().timeout(Duration::from_secs(30));
    sized(builder.connect(server.url()).await.unwrap(), 1000)
}

async fn warm(filter: &BloomFilter, ids: Range<u32>) {
    filter.rebuild(|| async { Ok::<_, Infallible>(ids) }).await.unwrap();
}

async fn present(filter: &BloomFilter, ids: Range<u32>) -> usize {
    join_all(ids.map(|id| filter.may_contain(id))).await.into_iter().filter(|&is| is).count()
}
