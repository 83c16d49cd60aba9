#![doc = include_str!("../../docs/rate-limit.md")]

mod allowance;
mod bucket;
mod builder;
mod error;
mod http;
mod limiter;
mod local;
mod siblings;

pub use self::http::{ProxyHeader, RateLimitLayer, RateLimitLayerBuilder, RateLimitService};
pub use self::{
    allowance::Allowance, builder::RateLimiterBuilder, error::LimitError, limiter::RateLimiter,
};
