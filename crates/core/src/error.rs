//! The error of a handler, hook or factory.

use std::any::{Any, type_name};
use std::error::Error;
use std::fmt;
use std::sync::{Arc, OnceLock};

type BoxError = Box<dyn Error + Send + Sync>;

/// What a handler or hook returns. An `Err` goes to [supervision](crate::Supervision).
pub type ActorResult = Result<(), ActorError>;

/// Why an actor failed: any error that `?` met, or a panic.
///
/// It does not implement [`Error`] itself, which is what lets `?` convert every error into it.
///
/// ```
/// use quillon_core::ActorError;
///
/// let error = ActorError::from("x".parse::<u8>().unwrap_err());
/// assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
/// ```
#[derive(Clone)]
pub struct ActorError(Arc<Inner>);

struct Inner {
    kind: Kind,
    /// Its text without the secrets of the message that it is about, if the system masks any.
    masked: OnceLock<String>,
}

enum Kind {
    Error(BoxError, &'static str),
    /// Kept apart because boxing it would hide the error inside from `downcast_ref`.
    Anyhow(anyhow::Error),
    Panic(String),
    /// Shutdown cut the work short. Supervision never sees this.
    Cancelled,
}

impl<E: Into<BoxError> + 'static> From<E> for ActorError {
    #[cold]
    fn from(error: E) -> Self {
        let mut error = Some(error);
        let anyhow = (&mut error as &mut dyn Any)
            .downcast_mut()
            .and_then(Option::take);
        Self::new(match (anyhow, error) {
            (Some(anyhow), _) => Kind::Anyhow(anyhow),
            (None, Some(error)) => Kind::Error(error.into(), type_name::<E>()),
            (None, None) => unreachable!("the error was in one place or the other"),
        })
    }
}

/// An `anyhow::Error` comes back as it went in, unless it has been cloned. Any other keeps its text,
/// and downcasts to the `ActorError`.
impl From<ActorError> for anyhow::Error {
    fn from(error: ActorError) -> Self {
        match Arc::try_unwrap(error.0) {
            Ok(Inner {
                kind: Kind::Anyhow(error),
                ..
            }) => error,
            Ok(inner) => Self::msg(ActorError(Arc::new(inner))),
            Err(shared) => Self::msg(ActorError(shared)),
        }
    }
}

impl ActorError {
    fn new(kind: Kind) -> Self {
        let masked = OnceLock::new();
        Self(Arc::new(Inner { kind, masked }))
    }

    /// An error of the same type name that is only `text`, which is masked already. It can be kept
    /// for long, since it holds on to nothing.
    pub(crate) fn as_text(&self, text: String) -> Self {
        let error = Self::new(Kind::Error(text.clone().into(), self.type_name()));
        error.mask_with(|| text);
        error
    }

    /// The first call's text holds.
    pub(crate) fn mask_with(&self, mask: impl FnOnce() -> String) -> &str {
        self.0.masked.get_or_init(mask)
    }

    /// Its text, masked if it has been.
    pub(crate) fn masked(&self) -> &dyn fmt::Display {
        self.0.masked.get().map_or(self, |text| text)
    }

    /// The error for a panic that was caught outside a handler.
    #[cold]
    pub fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        Self::new(Kind::Panic(
            text.unwrap_or("a value that is not text").into(),
        ))
    }

    #[cold]
    pub(crate) fn cancelled() -> Self {
        Self::new(Kind::Cancelled)
    }

    pub(crate) fn is_cancellation(&self) -> bool {
        matches!(self.0.kind, Kind::Cancelled)
    }

    /// Whether the actor panicked, rather than returning an error.
    pub fn is_panic(&self) -> bool {
        matches!(self.0.kind, Kind::Panic(_))
    }

    /// The first error of type `E` in the chain of causes, also inside an `anyhow::Error`.
    pub fn downcast_ref<E: Error + Send + Sync + 'static>(&self) -> Option<&E> {
        let context = match &self.0.kind {
            Kind::Anyhow(error) => error
                .downcast_ref()
                .or_else(|| error.downcast_ref::<Self>()?.downcast_ref()),
            _ => None,
        };
        context.or_else(|| self.chain().find_map(|error| error.downcast_ref()))
    }

    /// The Rust type that was converted into this error, or `panic`.
    pub fn type_name(&self) -> &'static str {
        match &self.0.kind {
            Kind::Error(_, name) => name,
            Kind::Anyhow(_) => "anyhow::Error",
            Kind::Panic(_) => "panic",
            Kind::Cancelled => "cancelled",
        }
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn Error + 'static)> {
        let first: Option<&(dyn Error + 'static)> = match &self.0.kind {
            Kind::Error(error, _) => Some(&**error),
            Kind::Anyhow(error) => Some(error.as_ref()),
            Kind::Panic(_) | Kind::Cancelled => None,
        };
        std::iter::successors(first, |&error| error.source())
    }
}

/// Shows the whole chain of causes.
impl fmt::Display for ActorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.kind {
            Kind::Panic(text) => write!(f, "panicked: {text}"),
            Kind::Cancelled => f.write_str("cancelled because it did not end in time"),
            _ => self.chain().enumerate().try_for_each(|(depth, error)| {
                write!(f, "{}{error}", if depth == 0 { "" } else { ": " })
            }),
        }
    }
}

impl fmt::Debug for ActorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.type_name())
    }
}
