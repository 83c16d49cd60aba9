#![doc = include_str!("../../docs/rate-limit.md")]

mod allowance;
mod bucket;
mod builder;
mod error;
mod http;
mod limiter;
mod local;
mod siblings;

pub use self::{
    allowance::Allowance,
    builder::RateLimiterBuilder,
    error::LimitError,
    http::{ProxyHeader, RateLimitLayer, RateLimitLayerBuilder, RateLimitService},
    limiter::RateLimiter,
};
