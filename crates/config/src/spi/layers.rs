//! Lays code over the file over the defaults, and reads the result.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;

use super::{Invalid, Options, Overrides};
use crate::config::ROOT_KEY;
use crate::de::read;
use crate::mismatch::Mismatch;
use crate::value::{Kind, Value};
use crate::{Config, ConfigError};

/// Every key, with its default and what it does, as HOCON.
pub const REFERENCE: &str = include_str!("../../reference.conf");

/// By way of JSON, which drops the line numbers: they are not the user's.
static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
    let reference = Config::parse(REFERENCE).expect("reference.conf is valid");
    Value::from_json(reference.to_json())
});

/// Refuses a key directly under `quillon` that no crate reads.
pub fn check_root(file: &Config) -> Result<(), ConfigError> {
    let Ok(Some(Kind::Block(known))) = DEFAULTS
        .find(&[ROOT_KEY.into()])
        .map(|root| root.map(|root| &root.kind))
    else {
        unreachable!("reference.conf has a `quillon` block")
    };
    file.check_keys(ROOT_KEY, &Vec::from_iter(known.keys().map(String::as_str)))
}

/// One block, merged. Each value knows the place where it was written, if that is in a file.
pub struct Layers {
    tree: Value,
    path: Vec<String>,
}

impl Layers {
    /// Completes `chosen` from the defaults.
    fn new<O: Options>(mut chosen: Value, path: &[String]) -> Result<Self, ConfigError> {
        let complete = |mut tree: Value| {
            if let Ok(Some(defaults)) = DEFAULTS.find(path) {
                tree.fall_back(defaults);
            }
            let path = path.to_vec();
            Self { tree, path }
        };
        chosen.fall_back(&O::derived_defaults(&complete(chosen.clone()))?.tree);
        Ok(complete(chosen))
    }

    /// Reads the value at `key`, in which dots separate blocks. It must have a default.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T, ConfigError> {
        let key = Vec::from_iter(key.split('.').map(String::from));
        match self.tree.find(&key) {
            Ok(Some(value)) => read(value, &self.full(&key)),
            Ok(None) => Err(self.place(&key, "it is missing".into())),
            Err((value, depth)) => {
                Err(Mismatch::not_a_block().place(value, &self.full(&key[..depth])))
            }
        }
    }

    fn full(&self, key: &[String]) -> Vec<String> {
        [&self.path, key].concat()
    }

    fn place(&self, key: &[String], problem: String) -> ConfigError {
        let nowhere = Value::default();
        let value = self.tree.find(key).ok().flatten().unwrap_or(&nowhere);
        Mismatch::Other(problem).place(value, &self.full(key))
    }

    fn refuse(&self, Invalid { keys, problem }: Invalid) -> ConfigError {
        let in_file = |key: &&Vec<String>| matches!(self.tree.find(key), Ok(Some(it)) if it.origin.line.is_some());
        self.place(keys.iter().find(in_file).unwrap_or(&keys[0]), problem)
    }
}

fn path_of<O: Options>() -> Vec<String> {
    [ROOT_KEY]
        .into_iter()
        .chain(O::KEY)
        .map(String::from)
        .collect()
}

impl Invalid {
    /// The error for a value of `O` that only code can have given.
    pub fn in_code<O: Options>(self) -> ConfigError {
        let (tree, path) = (Value::default(), path_of::<O>());
        Layers { tree, path }.refuse(self)
    }
}

impl Overrides {
    /// The checked settings of `O`: these values, else `file`, else the defaults.
    pub fn resolve<O: Options>(&self, file: &Config) -> Result<O::Settings, ConfigError> {
        let path = path_of::<O>();
        let written = file.find(&path)?.cloned().unwrap_or_default();
        let mut chosen = self.tree.clone();
        chosen.fall_back(&written);

        // A value of the wrong type is refused even if code overrides it.
        read::<O::Settings>(&Layers::new::<O>(written, &path)?.tree, &path)?;

        let layers = Layers::new::<O>(chosen, &path)?;
        let settings = read(&layers.tree, &path)?;
        match self
            .unwritable
            .clone()
            .or_else(|| O::check(&settings).err())
        {
            Some(invalid) => Err(layers.refuse(invalid)),
            None => Ok(settings),
        }
    }
}
