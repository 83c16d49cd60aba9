//! What a caller asks of a master.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    command::{Command, Reply},
    fault::Fault,
    scripts::Patch,
};
use crate::{
    Key,
    store::{
        Durability,
        cell::{Header, Mode, Write},
    },
};

pub(super) type Outcome = Result<Reply, Fault>;

/// It is moved from queue to queue, so it is kept small.
#[derive(Clone)]
pub(super) enum Operation {
    Read(Key),
    /// Reads a value's first bytes.
    ReadHead(Key, usize),
    /// Reads a value unless it starts with this header.
    Check(Key, Header),
    Write(Arc<Patch>),
    Command(Command),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    First,
    /// A script is sent whole, in case the server has forgotten it.
    Again,
    /// The same, at the node that the key's slot is moving to.
    Asking,
}

impl Operation {
    pub(super) fn write(write: Write) -> Self {
        match write.mode {
            Mode::Check => Self::Check(write.key, write.expected),
            _ => Self::Write(Arc::new(Patch::new(write))),
        }
    }

    /// Whether it is answered only once the replicas have it.
    pub(super) fn is_critical(&self) -> bool {
        match self {
            Self::Write(patch) => patch.write.mode == Mode::Replace(Durability::Critical),
            Self::Command(command) => command.is_critical,
            _ => false,
        }
    }

    pub(super) fn only_reads(&self) -> bool {
        !matches!(self, Self::Write(..) | Self::Command(_))
    }

    /// `None` for a command, which names its own keys.
    pub(super) fn key(&self) -> Option<&Key> {
        match self {
            Self::Read(key) | Self::ReadHead(key, _) | Self::Check(key, ..) => Some(key),
            Self::Write(patch) => Some(&patch.write.key),
            Self::Command(_) => None,
        }
    }

    pub(super) fn command(&self) -> Option<&Command> {
        match self {
            Self::Command(command) => Some(command),
            _ => None,
        }
    }

    pub(super) fn patch(&self) -> Option<&Patch> {
        match self {
            Self::Write(patch) => Some(patch),
            _ => None,
        }
    }

    /// The bytes that it sends, apart from its key.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Write(patch) => patch.size(),
            Self::Command(command) => command.args.iter().map(Bytes::len).sum(),
            _ => 0,
        }
    }
}
