//! The crate's one error type.

use std::{borrow::Cow, fmt, sync::Arc};

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
///
/// The message is for the operator and never holds an id, a code, a password or a stored value.
/// As an axum response, the error gives the status of its [kind](ErrorKind) and a fixed sentence.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: Cow<'static, str>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The class of an [`Error`], with the status that it answers with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is wrong, or a layer is missing. The message names the fix. 500.
    Config,
    /// The store did not answer in time or refused the work. Nothing was changed. 503.
    Unavailable,
    /// A write was sent but not confirmed. It took effect once or not at all. 503.
    Unconfirmed,
    /// A newer release of this crate wrote the data, which was left alone. 503.
    NewerFormat,
    /// A value cannot be stored, or what is stored is not of the type asked for. 500.
    Value,
    /// An argument cannot be used, such as an empty user id. 400.
    InvalidInput,
    /// A size limit would be passed. What was stored is unchanged. 413.
    TooLarge,
    /// The session ended or got a new id while this request was in flight. 409.
    SessionEnded,
    /// The user already has as many sessions as are allowed. 403.
    TooManySessions,
    /// The call needs a signed-in user, and there is none. 401.
    SignedOut,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Arc::new(Inner { kind, message: message.into(), source: None }))
    }

    /// Keeps `source` as the cause. Apps log whole chains, so it must hold nothing secret either.
    pub(crate) fn caused_by(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.0).source = Some(Arc::new(source));
        self
    }

    pub(crate) fn config(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn unavailable(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// `what` has format version `found`, which this build does not know.
    pub(crate) fn newer_format(what: &str, found: u8) -> Self {
        Self::new(
            ErrorKind::NewerFormat,
            format!("{what} has format version {found}; upgrade cloakroom on this instance"),
        )
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The status that this error answers with.
    pub fn status(&self) -> http::StatusCode {
        crate::response::describe(self.kind()).0
    }

    /// The fixed sentence that this error answers with. Unlike its `Display`, it is for visitors.
    pub fn public_message(&self) -> &'static str {
        crate::response::describe(self.kind()).1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
