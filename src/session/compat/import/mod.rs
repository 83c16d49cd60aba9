//! Moving an app's sessions out of a tower-sessions store, by rolling deploy.
//!
//! | File | Job |
//! |---|---|
//! | [`settings`] | Where the old sessions are, and the id that each will get |
//! | [`transfer`] | Importing one on first sight, or ending it for good |
//! | [`notes`] | What has been imported, and what revocations have ruled out |
//! | [`beside`], [`old_store`] | The first deploy step, in which the old layer still serves them |

mod beside;
mod notes;
mod old_store;
mod settings;
mod transfer;

pub use self::{
    beside::{BesideLayer, BesideService},
    old_store::OldStore,
    settings::Import,
};
pub(in crate::session) use self::{
    notes::{block, block_everyone, revoke_unowned},
    transfer::adopt,
};
