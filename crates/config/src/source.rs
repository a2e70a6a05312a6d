//! Finds and reads files, within the limits on text and includes.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hocon::parser::AstField;

use crate::error::{ConfigError, Origin};
use crate::limits::{MAX_INCLUDE_DEPTH, MAX_TEXT};
use crate::syntax;

#[derive(Default)]
pub(crate) struct Sources {
    bytes_read: usize,
}

impl Sources {
    pub(crate) fn text(&mut self, text: &str) -> Result<Vec<AstField>, ConfigError> {
        self.parse(text.as_bytes(), &Origin::default())
    }

    pub(crate) fn file(&mut self, path: &Path) -> Result<(Vec<AstField>, Origin), ConfigError> {
        let origin = Origin {
            file: Some(path.into()),
            line: None,
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_TEXT as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                origin.error(format!("cannot read this configuration file: {error}"))
            })?;
        Ok((self.parse(&bytes, &origin)?, origin))
    }

    fn parse(&mut self, bytes: &[u8], origin: &Origin) -> Result<Vec<AstField>, ConfigError> {
        self.bytes_read += bytes.len();
        if self.bytes_read > MAX_TEXT {
            let limit = MAX_TEXT >> 20;
            return Err(origin.error(format!(
                "the configuration is over the limit of {limit} MiB"
            )));
        }
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()]
                .split(|&byte| byte == b'\n')
                .count();
            origin
                .at(line)
                .error("the text is not UTF-8; save the file as UTF-8")
        })?;
        // So that a multi-line string is the same in a file saved on Windows.
        syntax::parse(&text.replace("\r\n", "\n"), origin)
    }
}

/// The files that `include name` stands for, in the order in which they apply.
pub(crate) fn included_files(
    directory: &Path,
    name: &str,
    depth: usize,
    origin: &Origin,
) -> Result<Vec<PathBuf>, ConfigError> {
    if name.contains("://") {
        return Err(origin.error(syntax::LOCAL_ONLY));
    }
    if name.ends_with(".properties") {
        return Err(origin.error(format!(
            "cannot include {name:?}; rewrite it as HOCON or JSON"
        )));
    }
    let exact = directory.join(name);
    let mut files = if is_present(&exact) && !exact.is_dir() {
        vec![exact]
    } else {
        ["json", "conf"]
            .map(|extension| exact.with_added_extension(extension))
            .into()
    };
    files.retain(|file| is_present(file));
    if depth >= MAX_INCLUDE_DEPTH && !files.is_empty() {
        return Err(origin.error(format!(
            "including {name:?} passes the limit of {MAX_INCLUDE_DEPTH} levels; does it include itself?"
        )));
    }
    Ok(files)
}

/// A file that cannot be looked at counts as present, so that reading it reports the reason.
pub(crate) fn is_present(path: &Path) -> bool {
    !path
        .metadata()
        .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}
