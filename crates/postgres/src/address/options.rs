//! The `options` parameter: the command line of a server's session.

/// The names and values in its `-c name=value` and `--name=value` arguments.
pub(super) fn settings(options: &str) -> Vec<(String, String)> {
    let (mut settings, mut words) = (Vec::new(), words(options).into_iter());
    while let Some(word) = words.next() {
        let setting = match word.strip_prefix("-c").or(word.strip_prefix("--")) {
            Some("") => words.next().unwrap_or_default(),
            Some(setting) => setting.into(),
            None => continue,
        };
        if let Some((name, value)) = setting.split_once('=') {
            settings.push((name.replace('-', "_").to_lowercase(), value.into()));
        }
    }
    settings
}

fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut characters) = (Vec::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            space if space.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            other => word.push(other),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
