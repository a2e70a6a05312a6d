//! The password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::path::Path;

/// The password on the first line that matches the host, port, database and user in `login`.
pub(super) fn find(path: &Path, login: [&str; 4]) -> Option<String> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0 {
        tracing::warn!(
            ?path,
            "the PostgreSQL password file is ignored, because others have access to it; `chmod 600` it"
        );
        return None;
    }
    let file = fs::read(path).ok()?;
    let matches = |line: &str| {
        let mut fields = fields(line).into_iter();
        let is_match = |wanted: &&str| fields.next().is_some_and(|it| it == "*" || it == *wanted);
        login.iter().all(is_match).then(|| fields.next())?
    };
    String::from_utf8_lossy(&file).lines().find_map(matches)
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
