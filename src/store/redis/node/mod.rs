//! One master: its connections, and the one state that they share. What one learns, all obey.

mod handle;
mod monitor;
mod replicas;
mod state;
mod wait;

pub(super) use self::{
    handle::Node,
    state::{NodeState, RoleCheck},
    wait::Wait,
};
