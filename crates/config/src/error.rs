use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// Where something was written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub(crate) file: Option<Arc<Path>>,
    pub(crate) line: Option<usize>,
}

impl Origin {
    pub(crate) fn at(&self, line: usize) -> Self {
        Self {
            file: self.file.clone(),
            line: Some(line),
        }
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> ConfigError {
        ConfigError {
            origin: self.clone(),
            key: None,
            message: message.into(),
        }
    }
}

/// Why a configuration could not be read: the file, the line and the key, as far as they apply, and
/// what was expected there. It shows no secret value.
#[derive(Clone, Debug)]
pub struct ConfigError {
    origin: Origin,
    key: Option<String>,
    message: String,
}

impl ConfigError {
    /// The file at fault, which may be an included one.
    pub fn file(&self) -> Option<&Path> {
        self.origin.file.as_deref()
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.origin.line
    }

    /// The full key at fault.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    pub(crate) fn with_key(mut self, path: &[impl AsRef<str>]) -> Self {
        self.key = (!path.is_empty()).then(|| dotted(path));
        self
    }
}

/// Writes a path as it would be typed.
pub(crate) fn dotted(path: &[impl AsRef<str>]) -> String {
    let plain = |key: &str| {
        !key.is_empty()
            && key
                .chars()
                .all(|c| c.is_alphanumeric() || c == '-' || c == '_')
    };
    let keys = path.iter().map(AsRef::as_ref);
    let keys = keys.map(|key| {
        if plain(key) {
            key.into()
        } else {
            format!("{key:?}")
        }
    });
    keys.collect::<Vec<String>>().join(".")
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file(), self.line()) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        if let Some(key) = &self.key {
            write!(f, "{key}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}
