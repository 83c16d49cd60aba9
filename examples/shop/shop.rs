//! One instance of the shop. Every error here is an axum response, so handlers can `?` them.

use std::time::Duration;

use axum::{http::StatusCode, response::Result};
use cloakroom::{
    ErrorKind, Store,
    bloom::BloomFilter,
    cache::Cache,
    limit::RateLimiter,
    lock::{LockError, Locks},
    queue::Queue,
};

use super::database::{Database, Order};

#[derive(Clone)]
pub struct Shop {
    database: Database,
    pub orders: Cache<Order>,
    pub receipts: Queue<Order>,
    purchases: RateLimiter,
    stock: Locks,
}

impl Shop {
    pub async fn open(store: Store, database: Database, ttl: Duration) -> cloakroom::Result<Self> {
        let ids = BloomFilter::builder(store.clone(), "orders").capacity(1000).build()?;
        // A shop that stays open also spawns `keep_warm`.
        ids.rebuild(|| database.order_ids()).await?;
        let hour = Duration::from_secs(3600);
        Ok(Self {
            database,
            orders: Cache::builder(store.clone(), "orders").ttl(ttl).filter(ids).build()?,
            receipts: Queue::builder(store.clone(), "receipts").build()?,
            purchases: RateLimiter::builder(store.clone(), "purchases").quota(3, hour).build()?,
            stock: Locks::builder(store, "stock").build()?,
        })
    }

    pub async fn order(&self, id: u32) -> cloakroom::Result<Option<Order>> {
        Ok(self.orders.get_or_load(id, || self.database.order(id)).await?)
    }

    pub async fn buy(&self, customer: u32, item: &'static str) -> Result<Order> {
        self.purchases.check(customer).await?;
        // Once it has the lock, this runs to its end even if the customer hangs up.
        let shop = self.clone();
        let sell = async move |fence| {
            shop.take_from_stock(item, fence).await?;
            shop.place_order(customer, item).await
        };
        self.stock.run(item, Duration::from_secs(30), sell).await?
    }

    /// Reads and then writes, so without the lock two buyers could get the last tin.
    async fn take_from_stock(&self, item: &str, fence: u64) -> Result<()> {
        let count = self.database.stock(item, fence).await.map_err(internal)?;
        let left = count.checked_sub(1).ok_or((StatusCode::GONE, "Sold out."))?;
        let is_saved = self.database.set_stock(item, left, fence).await.map_err(internal)?;
        if is_saved { Ok(()) } else { Err(LockError::Lost.into()) }
    }

    /// Whoever calls this, and whenever they give up, an order that is stored is also announced.
    async fn place_order(&self, customer: u32, item: &'static str) -> Result<Order> {
        let Self { database, receipts, .. } = self.clone();
        let place = async move |orders: Cache<Order>| {
            let order = database.add_order(customer, item).await.map_err(internal)?;
            // This tells the filter of the new id, and drops a cached "no such order". If it fails,
            // the order stands and the cache repeats it.
            if let Err(error) = orders.invalidate(order.id).await {
                eprintln!("order {} will show late: {error}", order.id);
            }
            // Pushing again may send the receipt twice, which is better than never.
            while let Err(error) = receipts.push(&order).await {
                if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Unconfirmed) {
                    return Err(error.into());
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Ok(order)
        };
        self.orders.run(place).await
    }
}

fn internal(error: rusqlite::Error) -> StatusCode {
    eprintln!("the database failed: {error}");
    StatusCode::INTERNAL_SERVER_ERROR
}
