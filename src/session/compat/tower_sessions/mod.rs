//! A real `tower_sessions::Session` on top of the request's own.
//!
//! That type keeps a whole record of its own and knows only a `SessionStore`. So each request is
//! such a [`store`]. It hands out the session's attributes as a [`record`], and turns a saved
//! record into changes by comparing it with what was handed out.
//!
//! The [`Bridge`] keeps both interfaces in step. Before a native call it *pulls* the tower session,
//! which is to save it only as far as the request. After a native change it makes the tower session
//! *forget* its record. All that this needs beyond tower-sessions' documentation is in [`quirks`].

mod bridge;
mod late;
pub(super) mod quirks;
pub(super) mod record;
mod store;

pub(in crate::session) use self::{
    bridge::Bridge,
    late::{Ending, release},
};
