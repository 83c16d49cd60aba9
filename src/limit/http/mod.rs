//! The rate limit as a tower layer, and its answers as responses.

mod address;
mod builder;
mod client;
mod decision;
mod forwarded;
mod layer;
mod response;

pub use self::{
    builder::RateLimitLayerBuilder,
    forwarded::ProxyHeader,
    layer::{RateLimitLayer, RateLimitService},
};
