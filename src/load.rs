//! The error of an operation that calls the app's own code.

use std::fmt::{self, Write};

use axum_core::response::{IntoResponse, Response};

use crate::Error;

/// How many characters of a loader's error are shown.
const MAX_SHOWN: usize = 1000;

/// Why an operation that calls your loader failed.
///
/// `?` turns it into an [`Error`]. A loader's error then has the kind
/// [`Unavailable`](crate::ErrorKind::Unavailable): its text is logged, and the visitor gets a 503
/// that says nothing of it. That text may quote a visitor's input, so it is shown with its control
/// characters escaped, and cut after 1,000 characters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum LoadError<E> {
    /// What your loader returned.
    Loader(E),
    /// The store failed, or a limit was reached.
    Store(Error),
}

impl<E> From<Error> for LoadError<E> {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

impl<E: fmt::Display> From<LoadError<E>> for Error {
    fn from(error: LoadError<E>) -> Self {
        match error {
            LoadError::Loader(_) => Self::unavailable(format!("a loader failed: {error}")),
            LoadError::Store(error) => error,
        }
    }
}

impl<E: fmt::Display> fmt::Display for LoadError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loader(error) => write_escaped(f, &error.to_string()),
            Self::Store(error) => error.fmt(f),
        }
    }
}

/// Writes `text` so that it cannot forge a line of the log or drive a terminal.
fn write_escaped(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let mut chars = text.chars();
    for char in chars.by_ref().take(MAX_SHOWN) {
        match char {
            '"' | '\'' => f.write_char(char)?,
            _ => write!(f, "{}", char.escape_debug())?,
        }
    }
    chars.next().map_or(Ok(()), |_| f.write_char('…'))
}

impl<E: std::error::Error> std::error::Error for LoadError<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Loader(error) => error.source(),
            Self::Store(error) => error.source(),
        }
    }
}

/// Answers as the [`Error`] that it converts to.
impl<E: fmt::Display> IntoResponse for LoadError<E> {
    fn into_response(self) -> Response {
        Error::from(self).into_response()
    }
}
