use std::path::Path;
use std::sync::Arc;
use std::{env, fmt};

use serde::de::DeserializeOwned;

use crate::de::read;
use crate::document::Document;
use crate::error::{ConfigError, Origin};
use crate::mismatch::Mismatch;
use crate::resolve::resolve;
use crate::value::{Kind, Value};
use crate::{secrets, source};

const FILE_VARIABLE: &str = "QUILLON_CONFIG";
const DEFAULT_FILE: &str = "application.conf";
pub(crate) const ROOT_KEY: &str = "quillon";

/// A configuration with its includes and substitutions resolved. Clones are cheap, and the default
/// is empty.
#[derive(Clone)]
pub struct Config {
    root: Arc<Value>,
    file: Option<Arc<Path>>,
}

impl Config {
    /// Reads HOCON text. Its includes are relative to the working directory.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Ok(Self::new(resolve(Document::from_text(text)?)?, None))
    }

    /// Reads a HOCON file, which must exist.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        Ok(Self::new(
            resolve(Document::from_file(path)?)?,
            Some(path.into()),
        ))
    }

    /// Reads the `named` file, else the one in `QUILLON_CONFIG`, else `./application.conf`. Only the
    /// last may be missing, which gives an empty configuration.
    pub fn discover(named: Option<&Path>) -> Result<Self, ConfigError> {
        let from_variable = env::var_os(FILE_VARIABLE).filter(|path| !path.is_empty());
        let default = || Some(Path::new(DEFAULT_FILE)).filter(|path| source::is_present(path));
        let path = named
            .or(from_variable.as_deref().map(Path::new))
            .or_else(default);
        path.map_or_else(|| Ok(Self::default()), Self::from_file)
    }

    fn new(root: Option<Value>, file: Option<Arc<Path>>) -> Self {
        let origin = Origin {
            file: file.clone(),
            line: None,
        };
        let mut whole = Value::empty_block(&origin);
        if let Some(root) = root {
            whole.kind = root.kind;
        }
        Self {
            root: Arc::new(whole),
            file,
        }
    }

    /// The file that this was read from.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Reads the value at `path`, or gives `None` if it is absent or null.
    ///
    /// A path is written as in the file, such as `deployment."/user/a.b".mailbox`. The empty path is
    /// the whole configuration.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ConfigError> {
        let path = &split(path)?;
        self.find(path)?.map(|value| read(value, path)).transpose()
    }

    /// Checks that the block at `path`, if there is one, has no key outside `valid`. The error is
    /// the one that `#[serde(deny_unknown_fields)]` gives.
    pub fn check_keys(&self, path: &str, valid: &[&str]) -> Result<(), ConfigError> {
        let mut path = split(path)?;
        let Some(block) = self.find(&path)? else {
            return Ok(());
        };
        let Kind::Block(fields) = &block.kind else {
            return Err(Mismatch::not_a_block().place(block, &path));
        };
        let Some((key, value)) = fields
            .iter()
            .find(|(key, _)| !valid.contains(&key.as_str()))
        else {
            return Ok(());
        };
        path.push(key.clone());
        Err(Mismatch::unknown_key(key, valid).place(value, &path))
    }

    /// An error about the value at `path`, with its file and line, for a check of your own.
    pub fn error_at(&self, path: &str, message: impl fmt::Display) -> ConfigError {
        let place = |path: Vec<String>| {
            let message = message.to_string();
            match self.root.find(&path) {
                Ok(Some(value)) => Mismatch::Other(message).place(value, &path),
                _ => self.root.origin.error(message).with_key(&path),
            }
        };
        split(path).map_or_else(|error| error, place)
    }

    /// The whole configuration, secrets included.
    pub fn to_json(&self) -> serde_json::Value {
        self.root.to_json()
    }

    /// The whole configuration, with `***` for each secret: values whose key speaks
    /// of a token, password, secret, credential or key, and credentials in connection strings.
    pub fn to_masked_json(&self) -> serde_json::Value {
        let mut json = self.to_json();
        secrets::mask_secrets(&mut json);
        json
    }

    pub(crate) fn find(&self, path: &[String]) -> Result<Option<&Value>, ConfigError> {
        match self.root.find(path) {
            Ok(found) => Ok(found.filter(|value| !value.is_null())),
            Err((value, _)) if value.is_null() => Ok(None),
            Err((value, depth)) => Err(Mismatch::not_a_block().place(value, &path[..depth])),
        }
    }
}

/// A path has the syntax of a substitution's inside, so the parser can split it.
fn split(path: &str) -> Result<Vec<String>, ConfigError> {
    if path.is_empty() {
        return Ok(Vec::new());
    }
    match hocon::tokenize(&format!("${{{path}}}")).as_deref() {
        Ok(
            [
                hocon::Token {
                    subst: Some(inside),
                    ..
                },
                _end,
            ],
        ) => Ok(inside
            .segments
            .iter()
            .map(|segment| segment.text.clone())
            .collect()),
        _ => Err(Origin::default().error(format!(
            "{path:?} is not a path; join keys with dots, and put unusual ones in double quotes"
        ))),
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new(None, None)
    }
}

/// Leaves out the values, which may be secret.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("path", &self.file)
            .finish_non_exhaustive()
    }
}
