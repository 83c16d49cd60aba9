//! The store's own scripts, and their arguments.

mod script;
mod write;

pub(crate) use self::script::Script;
pub(super) use self::write::{Patch, write_command};

pub(super) static CHECK: Script = Script::new(include_str!("check.lua"));
pub(super) static HEAD: Script = Script::new(include_str!("head.lua"));
pub(super) static PROBE: Script = Script::new(include_str!("probe.lua"));
