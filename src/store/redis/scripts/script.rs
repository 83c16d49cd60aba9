//! A Lua script and the forms in which it is sent.

use std::{borrow::Cow, sync::OnceLock};

use crate::store::redis::connection::sha1_hash;

/// It is sent whole the first time on each connection.
pub(crate) struct Script {
    source: Cow<'static, str>,
    sha: OnceLock<String>,
    for_several: Option<OnceLock<Box<Self>>>,
}

impl Script {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self { source: Cow::Borrowed(source), sha: OnceLock::new(), for_several: None }
    }

    /// A script whose waiting calls share one command. Each must have a key and few arguments.
    #[allow(dead_code, reason = "only features have such scripts")]
    pub(crate) const fn mergeable(source: &'static str) -> Self {
        let for_several = Some(OnceLock::new());
        Self { source: Cow::Borrowed(source), sha: OnceLock::new(), for_several }
    }

    pub(in crate::store::redis) fn source(&self) -> &str {
        &self.source
    }

    pub(in crate::store::redis) fn sha(&self) -> &str {
        self.sha.get_or_init(|| sha1_hash(&self.source))
    }

    /// This script inside `each.lua`, if it is mergeable.
    pub(in crate::store::redis) fn for_several(&self) -> Option<&Self> {
        let wrap = || {
            let (source, each) = (&self.source, include_str!("each.lua"));
            let source = format!("local function run(KEYS, ARGV) {source}\nend\n{each}").into();
            Box::new(Self { source, sha: OnceLock::new(), for_several: None })
        };
        Some(self.for_several.as_ref()?.get_or_init(wrap))
    }
}
