use std::fs;
use std::path::Path;

use quillon_config::Config;
use serde_json::json;
use tempfile::TempDir;

use crate::{in_child, refusal};

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files
        .iter()
        .for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

fn discovered(named: Option<&str>) -> Option<String> {
    Config::discover(named.map(Path::new))
        .unwrap()
        .get("from")
        .unwrap()
}

const CANDIDATES: [(&str, &str); 3] = [
    ("application.conf", "from = default"),
    ("e.conf", "from = env"),
    ("n.conf", "from = named"),
];

#[test]
fn a_named_file_beats_the_variable_which_beats_the_default() {
    let folder = folder(&CANDIDATES);
    if in_child(|child| _ = child.current_dir(&folder).env("QUILLON_CONFIG", "e.conf")) {
        assert_eq!(discovered(Some("n.conf")).unwrap(), "named");
        assert_eq!(discovered(None).unwrap(), "env");
        assert_eq!(
            Config::discover(None).unwrap().path(),
            Some("e.conf".as_ref())
        );
        fs::remove_file("e.conf").unwrap();
        assert_eq!(
            Config::discover(None).unwrap_err().file(),
            Some("e.conf".as_ref())
        );
    }
}

#[test]
fn only_the_default_file_may_be_missing() {
    let folder = folder(&CANDIDATES);
    if in_child(|child| _ = child.current_dir(&folder)) {
        assert_eq!(discovered(None).unwrap(), "default");
        fs::remove_file("application.conf").unwrap();
        assert_eq!(discovered(None), None);
        let error = Config::discover(Some("typo.conf".as_ref()))
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("typo.conf: cannot read"), "{error}");
    }
}

#[test]
fn an_include_in_a_block_looks_there_first_and_then_at_the_root() {
    let folder = folder(&[
        (
            "main.conf",
            "x = 1, top = 2\nb { l = [1]\n include \"part\" }",
        ),
        ("part.conf", "x = 10\ny = ${x}\nz = ${top}\nl += 2"),
    ]);
    let config = Config::from_file(folder.path().join("main.conf")).unwrap();
    assert_eq!(
        config.to_json()["b"],
        json!({"x": 10, "y": 10, "z": 2, "l": [1, 2]})
    );

    let error = config.get::<bool>("b.x").unwrap_err();
    assert_eq!(
        (error.file(), error.line()),
        (Some(&*folder.path().join("part.conf")), Some(1))
    );
}

#[test]
fn only_local_files_are_included() {
    for target in [
        "url(\"http://127.0.0.1/a.conf\")",
        "required(url(\"http://127.0.0.1/a.conf\"))",
        "\"http://127.0.0.1/a.conf\"",
        "required(classpath(\"a.conf\"))",
    ] {
        assert!(
            refusal(&format!("include {target}")).contains("only local files"),
            "{target}"
        );
    }
}

#[test]
fn included_text_counts_towards_the_limit() {
    let main = "include \"big.conf\"\n".repeat(3);
    let folder = folder(&[("main.conf", &main), ("big.conf", &"#".repeat(400_000))]);
    let error = Config::from_file(folder.path().join("main.conf")).unwrap_err();
    assert!(error.to_string().contains("limit of 1 MiB"), "{error}");
}

#[test]
fn other_encodings_are_refused() {
    let folder = folder(&[]);
    let file = folder.path().join("a.conf");
    for bytes in [&b"a = caf\xe9"[..], b"\xff\xfea\0=\0x\0", b"a\0=\0x\0"] {
        fs::write(&file, bytes).unwrap();
        let error = Config::from_file(&file).unwrap_err().to_string();
        assert!(error.ends_with("save the file as UTF-8"), "{error}");
    }
}
