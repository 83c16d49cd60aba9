//! A shop on two instances: orders in SQLite behind a Bloom filter and a cache, a locked stock
//! update, a rate limit and queued receipts. It counts the queries that three bad moments cost.
//!
//! `cargo run --example shop --features full` runs it in memory. Set `REDIS_URL` to use Redis.

mod database;
mod plain;
mod shop;

use std::{collections::BTreeMap, time::Duration};

use axum::{BoxError, http::StatusCode, response::IntoResponse};
use cloakroom::{Store, queue::Job};
use futures_util::future::{join_all, try_join_all};
use tokio::sync::mpsc;

use self::{
    database::{Database, Order},
    plain::PlainCache,
    shop::Shop,
};

/// Short, so that the mass expiry comes soon.
const TTL: Duration = Duration::from_secs(4);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let town = Town::open(std::env::var("REDIS_URL").ok().as_deref()).await?;

    println!(
        "{:<44}{:>12}{:>12}",
        "Database queries for 1,000 requests", "plain cache", "protected"
    );
    let row =
        |what, [plain, protected]: [usize; 2]| println!("{what:<44}{plain:>12}{protected:>12}");
    row("Flood of unknown ids (Bloom filter)", town.flood().await?);
    row("Stampede on one order (lease)", town.stampede().await?);
    row("Mass expiry (bulk warming)", town.mass_expiry().await?);

    println!("\n10 tins of tea, 3 for each customer. One asks for 8, and then 20 ask for 1 each:");
    let (answers, receipts) = town.sale().await?;
    for (status, count) in answers {
        println!("{count:>4} × {status}");
    }
    println!("Receipts sent for the orders {receipts:?}");
    Ok(())
}

/// Two instances of the shop and a plain cache, on one database.
pub(crate) struct Town {
    pub(crate) database: Database,
    plain: PlainCache,
    pub(crate) shops: [Shop; 2],
}

impl Town {
    pub(crate) async fn open(url: Option<&str>) -> Result<Self, BoxError> {
        let (database, memory) = (Database::open()?, Store::memory());
        let open = async || {
            // A thousand requests at once take a while in a debug build.
            let redis = Store::builder().namespace("shop").timeout(Duration::from_secs(10));
            let store = match url {
                Some(url) => redis.connect(url).await?,
                None => memory.clone(),
            };
            Shop::open(store, database.clone(), TTL).await
        };
        let shops = [open().await?, open().await?];
        Ok(Self { plain: PlainCache::new(database.clone(), TTL), database, shops })
    }

    pub(crate) async fn flood(&self) -> Result<[usize; 2], BoxError> {
        self.compare(&Vec::from_iter(500_000..501_000), async { Ok(()) }).await
    }

    pub(crate) async fn stampede(&self) -> Result<[usize; 2], BoxError> {
        self.compare(&[7; 1000], async { Ok(self.shops[0].orders.invalidate(7).await?) }).await
    }

    /// Fills both caches and lets everything expire. The shop then warms its cache in bulk.
    pub(crate) async fn mass_expiry(&self) -> Result<[usize; 2], BoxError> {
        let ids = Vec::from_iter(1..=1000);
        let warm = async || {
            self.shops[0].orders.warm(ids.clone(), |ids| self.database.orders(ids)).await?;
            Ok(())
        };
        self.compare(&ids, warm()).await?;
        tokio::time::sleep(TTL).await;
        self.compare(&ids, warm()).await
    }

    /// Counts the queries when `ids` are asked for all at once: of the plain cache, and of the
    /// shops, whose count includes `prepare`.
    async fn compare(
        &self,
        ids: &[u32],
        prepare: impl Future<Output = Result<(), BoxError>>,
    ) -> Result<[usize; 2], BoxError> {
        let start = self.database.queries();
        try_join_all(ids.iter().map(|&id| self.plain.order(id))).await?;
        let between = self.database.queries();
        prepare.await?;
        try_join_all(self.shops.iter().cycle().zip(ids).map(|(shop, &id)| shop.order(id))).await?;
        Ok([between - start, self.database.queries() - between])
    }

    /// Gives how often each status was answered, and the orders that got a receipt.
    pub(crate) async fn sale(&self) -> Result<(BTreeMap<StatusCode, usize>, Vec<u32>), BoxError> {
        // New customers on each run, since Redis remembers what the last ones bought.
        let greedy = rand::random_range(100..u32::MAX - 20);
        let mut answers = BTreeMap::new();
        for customers in [vec![greedy; 8], Vec::from_iter(greedy + 1..=greedy + 20)] {
            let buyers = self.shops.iter().cycle().zip(customers);
            for bought in join_all(buyers.map(|(shop, customer)| shop.buy(customer, "tea"))).await {
                *answers.entry(bought.map(drop).into_response().status()).or_default() += 1;
            }
        }

        let sold = answers.get(&StatusCode::OK).copied().unwrap_or(0);
        Ok((answers, self.send_receipts(sold).await))
    }

    /// Works on the queue until `count` receipts are sent, and gives their orders.
    pub(crate) async fn send_receipts(&self, count: usize) -> Vec<u32> {
        let ((mail, mut inbox), mut receipts) = (mpsc::unbounded_channel(), Vec::new());
        let send = move |job: Job<Order>| std::future::ready(mail.send(job.data.id));
        let all_sent = async {
            while receipts.len() < count {
                receipts.extend(inbox.recv().await);
            }
        };
        self.shops[1].receipts.work(send, all_sent).await;
        receipts.sort();
        receipts
    }
}
