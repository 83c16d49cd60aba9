//! Asking Sentinel or the Cluster where the masters are.

mod cluster;
mod discovery;
mod sentinel;
mod tracker;

pub(super) use self::{
    discovery::{Discovery, Layout},
    tracker::Tracker,
};
