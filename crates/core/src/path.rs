//! Actor paths and names.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const SCHEME: &str = "quillon://";
const MAX_NAME_BYTES: usize = 255;

/// An actor's address, such as `quillon://orders/user/checkout`.
///
/// The system may be left out wherever a path is accepted.
///
/// ```
/// let path: quillon_core::ActorPath = "quillon://orders/user/checkout".parse()?;
/// assert_eq!(path.system(), Some("orders"));
/// assert_eq!(path.local(), "/user/checkout");
/// assert_eq!(path.name(), "checkout");
/// # Ok::<(), quillon_core::PathError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ActorPath(Arc<str>);

impl ActorPath {
    pub(crate) fn user(system: &str) -> Self {
        Self(format!("{SCHEME}{system}/user").into())
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        Self([&self.0, "/", name].concat().into())
    }

    /// Whatever a caller typed as a path, as the recipient of a letter that found nobody there.
    pub(crate) fn attempted(system: &str, text: &str) -> Self {
        let text: String = text.chars().filter(|c| !c.is_control()).collect();
        match text.parse::<Self>() {
            Ok(path) if path.system().is_some() => path,
            _ => {
                let segments: Vec<_> = text.split('/').filter(|it| !it.is_empty()).collect();
                let local = if segments.is_empty() {
                    "-".into()
                } else {
                    segments.join("/")
                };
                Self(format!("{SCHEME}{system}/{local}").into())
            }
        }
    }

    /// The whole path.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The system's name, if the path has one.
    pub fn system(&self) -> Option<&str> {
        split(&self.0).0?.split('@').next()
    }

    /// The node of a cluster that it names, as `quillon://orders@node-b/user/checkout` does.
    pub fn node(&self) -> Option<&str> {
        Some(split(&self.0).0?.split_once('@')?.1)
    }

    /// The same path on that node.
    pub fn on_node(&self, node: &str) -> Self {
        let system = self.system().unwrap_or_default();
        Self([SCHEME, system, "@", node, self.local()].concat().into())
    }

    /// The shortest form that means the same within its system: [`local`](Self::local), unless it
    /// names a node.
    pub fn short(&self) -> &str {
        self.node().map_or(self.local(), |_| &self.0)
    }

    pub(crate) fn parent(&self) -> Self {
        Self(self.0.rsplit_once('/').unwrap_or_default().0.into())
    }

    /// The path within its system, such as `/user/checkout`.
    pub fn local(&self) -> &str {
        split(&self.0).1
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Whether this is `ancestor` or lies below it, by whole segments.
    pub fn is_within(&self, ancestor: &ActorPath) -> bool {
        let below = self.local().strip_prefix(ancestor.local());
        ancestor
            .system()
            .zip(self.system())
            .is_none_or(|(theirs, ours)| theirs == ours)
            && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
    }
}

/// Splits off the system's name, if there is one.
pub(crate) fn split(text: &str) -> (Option<&str>, &str) {
    let Some(rest) = text.strip_prefix(SCHEME) else {
        return (None, text);
    };
    let (system, local) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    (Some(system), local)
}

impl FromStr for ActorPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let trimmed = text.strip_suffix('/').unwrap_or(text);
        let (system, local) = split(trimmed);
        let problem = if !local.starts_with('/') || system == Some("") {
            "write it as /user/name or quillon://system/user/name"
        } else if local[1..].split('/').any(str::is_empty) {
            "it has an empty segment"
        } else if text.contains(char::is_control) {
            "it has a control character"
        } else {
            return Ok(Self(trimmed.into()));
        };
        Err(PathError {
            text: text.into(),
            problem,
        })
    }
}

/// Text that is not an actor path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not an actor path: {problem}")]
pub struct PathError {
    text: String,
    problem: &'static str,
}

/// Says what is wrong with the name of an actor or a system, if anything.
pub(crate) fn name_problem(name: &str) -> Option<&'static str> {
    Some(match name {
        "" => "it is empty",
        "." | ".." => "it would read as a relative path",
        _ if name.len() > MAX_NAME_BYTES => "it is longer than 255 bytes",
        _ if name.starts_with('$') => "a leading `$` is kept for anonymous actors",
        _ => name.chars().find_map(|c| match c {
            '/' => Some("`/` separates the segments of a path"),
            '*' => Some("`*` is the wildcard of selections"),
            _ if c.is_control() => Some("it has a control character"),
            _ => None,
        })?,
    })
}

/// Whether one segment fits a pattern in which `*` stands for any text.
pub(crate) fn segment_matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = name
        .strip_prefix(head)
        .and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|between| {
        middle
            .split('*')
            .try_fold(between, |rest, part| Some(rest.split_once(part)?.1))
            .is_some()
    })
}

impl AsRef<str> for ActorPath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ActorPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for ActorPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for ActorPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for ActorPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}
