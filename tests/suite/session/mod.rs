//! The rules of sessions, on every store and across two instances.

mod attributes;
#[cfg(feature = "axum-login")]
mod axum_login;
mod bridge;
mod cookie;
mod crowds;
mod deadlines;
mod devices;
mod ending;
#[cfg(feature = "events")]
mod events;
mod eviction;
mod expiry;
mod header;
mod hyper;
mod import;
mod login;
mod lost_replies;
mod outside;
#[cfg(all(feature = "encryption", feature = "signing"))]
mod protection;
#[cfg(feature = "full")]
mod release;
mod responses;
mod storage;
mod tables;
mod watching;
