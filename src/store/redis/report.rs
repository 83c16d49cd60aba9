//! Spans and metrics for operations on Redis. None of them holds a key or a value.

use tracing::{Span, field::Empty};

use super::{address::Address, fault::Fault, operation::Operation};
use crate::{
    Error, ErrorKind,
    store::observe::{Stopwatch, count, time_since},
};

/// Follows one operation through all its attempts.
pub(super) struct Report {
    /// It is never entered, since the work is done in a pipeline's task.
    span: Span,
    class: Class,
    started: Stopwatch,
}

#[derive(Clone, Copy)]
enum Class {
    Read,
    Write,
    Critical,
    Command,
}

impl Report {
    pub(super) fn start(operation: &Operation, server: &Address) -> Self {
        let (class, name) = match operation {
            _ if operation.is_critical() => (Class::Critical, "critical"),
            _ if operation.only_reads() => (Class::Read, "read"),
            Operation::Command(_) => (Class::Command, "command"),
            _ => (Class::Write, "write"),
        };
        let span = tracing::debug_span!("redis", op = name, %server, error = Empty);
        Self { span, class, started: Stopwatch::start() }
    }

    pub(super) fn failed(&self, error: &Error) {
        self.span.record("error", tracing::field::display(error));
        if error.kind() == ErrorKind::Unconfirmed {
            count!("cloakroom_redis_errors_total", "kind" => "unconfirmed");
        } else {
            count!("cloakroom_redis_errors_total", "kind" => "refused");
        }
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        let at = self.started;
        match self.class {
            Class::Read => time_since!(at, "cloakroom_redis_seconds", "op" => "read"),
            Class::Write => time_since!(at, "cloakroom_redis_seconds", "op" => "write"),
            Class::Critical => time_since!(at, "cloakroom_redis_seconds", "op" => "critical"),
            Class::Command => time_since!(at, "cloakroom_redis_seconds", "op" => "command"),
        }
    }
}

/// Counts an attempt that failed, whether or not another follows.
pub(super) fn attempt_failed(fault: &Fault) {
    match fault {
        Fault::Unreachable(_) | Fault::Refused(_) | Fault::Migrating | Fault::ShutDown => {
            count!("cloakroom_redis_faults_total", "cause" => "refused");
        }
        Fault::Overloaded | Fault::NotSent => {
            count!("cloakroom_redis_faults_total", "cause" => "overloaded");
        }
        Fault::Moved(_) | Fault::Ask(_) => {
            count!("cloakroom_redis_faults_total", "cause" => "redirected")
        }
        Fault::TryAgain | Fault::NoScript => {
            count!("cloakroom_redis_faults_total", "cause" => "not_ready")
        }
        Fault::Demoted => count!("cloakroom_redis_faults_total", "cause" => "demoted"),
        Fault::Broken | Fault::Unexpected => {
            count!("cloakroom_redis_faults_total", "cause" => "broken")
        }
        Fault::Silent => count!("cloakroom_redis_faults_total", "cause" => "silent"),
        Fault::Unreplicated => count!("cloakroom_redis_faults_total", "cause" => "unreplicated"),
    }
}
