//! The manual. Start with [`sessions`].
//!
//! The pages on codes, the cache, locks and the other features are their modules' own.

#![cfg_attr(docsrs, doc(auto_cfg = false))]

macro_rules! pages {
    ($($name:ident: $file:literal),+ $(,)?) => {
        $(#[doc = include_str!($file)] pub mod $name {})+
    };
}

pages! {
    connections: "../docs/connections.md",
    events: "../docs/events.md",
    migrating: "../docs/migrating.md",
    operations: "../docs/operations.md",
    recipes: "../docs/recipes.md",
    sessions: "../docs/sessions.md",
}
