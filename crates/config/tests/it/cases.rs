use std::fs;
use std::path::Path;

use quillon_config::Config;

#[test]
fn every_case_matches_the_reference_implementation() {
    if !crate::in_child(|child| _ = child.env("HD_PORT", "9090").env("HD_DIR", "/data")) {
        return;
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let cases: Vec<_> = files
        .filter(|path| path.extension() == Some("conf".as_ref()))
        .collect();
    assert!(cases.len() > 60);
    for case in cases {
        let expected = fs::read_to_string(case.with_extension("json")).unwrap();
        let read = Config::from_file(&case).map(|config| config.to_json());
        if expected.trim() == "EXPECT-ERROR" {
            let error = read.expect_err(&format!("{case:?}"));
            println!("{error}");
            assert!(
                error.file().is_some() && error.line().is_some(),
                "{case:?}: {error}"
            );
        } else {
            let expected: serde_json::Value = serde_json::from_str(&expected).unwrap();
            assert_eq!(read.unwrap(), expected, "{case:?}");
        }
    }
}
