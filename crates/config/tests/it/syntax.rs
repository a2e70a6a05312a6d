use serde_json::json;

use crate::{json, refusal};

#[test]
fn a_mistake_is_refused_at_its_line() {
    for (text, expected) in [
        (
            "a = 1\nstray text\nb = 2",
            "line 2: expected `=`, `:` or `{` after this key",
        ),
        (
            "a = 1\nb",
            "line 2: expected `=`, `:` or `{` after this key",
        ),
        ("a = 1\nb =\nc = 3", "line 2: expected a value"),
        (
            "a = 1\nb =\nc { d = 3 }",
            "line 2: b: cannot join a single value and a block",
        ),
        ("a = 1\nb =", "line 2: expected a value"),
        ("a {\n}\n}\nb = 1", "line 3: this `}` closes nothing"),
        ("a {\nb = [1}", "line 2: this `}` closes nothing"),
        ("x = 1\na {\nb = 1", "line 2: this `{` is never closed"),
        (
            "l = [1\nb = 2",
            "line 2: found `=` inside a list; use double quotes, or close the `[`",
        ),
        (
            "listen = 127.0.0.1:8558",
            "line 1: found `:` inside a value; put the value in double",
        ),
        ("a { x = 1 } b = 2", "line 1: found `=` inside a value"),
        ("# note\ra = 1\r", "line 1: a line ends in a bare CR"),
        ("[1, 2]", "line 1: expected `key = value` settings"),
        (
            "a = [1] x",
            "line 1: a: cannot join a list and a single value",
        ),
        (
            "a { b = ${a} }",
            "line 1: a.b: its substitutions form a cycle",
        ),
    ] {
        let error = refusal(text);
        assert!(error.starts_with(expected), "{text:?} gave {error}");
    }
}

#[test]
fn lines_may_break_around_a_separator() {
    let expected = json!({"a": 1, "b": {"c": [2]}, "d e": 3});
    assert_eq!(json("a =\n 1\nb\n{\n c\n : [\n2\n]\n}\nd e = 3"), expected);
    assert_eq!(json(&format!("\n{expected:#}\n")), expected);
}

#[test]
fn unset_overrides_keep_the_default_for_every_reader() {
    let text = "early = ${s.p}\ns.p = 1\ns { p = ${?NO_A} }\ns.p = ${?NO_B}\nlate = ${s}";
    assert_eq!(
        json(text),
        json!({"early": 1, "s": {"p": 1}, "late": {"p": 1}})
    );
}

#[test]
fn substitutions_follow_the_specification() {
    for (text, expected) in [
        ("a = ${missing}\na = 1", json!(1)),
        ("a.b = ${?NO_A}\na.l += ${?NO_A}", json!({"l": []})),
        ("a.b = ${?NO_A}", json!({})),
        ("a { x = 1 }\na = null\na { y = 2 }", json!({"y": 2})),
        (
            "a { b { c = 1 } }\na = ${a.b}\na { b = 2 }",
            json!({"b": 2, "c": 1}),
        ),
        (
            "a { x = 1 }\na = { x = 2, y = 2 } ${a}",
            json!({"x": 1, "y": 2}),
        ),
        (
            "a { x = ${b.y}, z = 1 }\nb { y = 2, w = ${a.z} }",
            json!({"x": 2, "z": 1}),
        ),
        (
            "b { h = x }\na = ${b} { u = ${a.h}/y }",
            json!({"h": "x", "u": "x/y"}),
        ),
        ("b { l = [1] }\na = ${b}\na.l += 2", json!({"l": [1, 2]})),
        (
            "b { x = 1 }\nc { y = 2 }\na = ${b} ${c}",
            json!({"x": 1, "y": 2}),
        ),
        (
            "b { x = 1 }\nb = 5\na = [${?b.x}, { k = ${b} }]",
            json!([{"k": 5}]),
        ),
        ("a = 1\na = ${?NO_A}${?NO_B}", json!(1)),
        ("b = 1.50\na = ${b} s", json!("1.50 s")),
        ("a += { x = 1 }\na += [2]", json!([{"x": 1}, [2]])),
    ] {
        assert_eq!(json(text)["a"], expected, "{text:?}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "# note\na = \"\"\"one\ntwo\"\"\"\nb = x\n";
    assert_eq!(
        json(&format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        json(text)
    );
}

#[test]
fn a_surrogate_pair_is_one_character_where_escapes_are_read() {
    let text = r#"# a lone " in a comment
        a = "\ud83d\ude00 \uD83D\uDE00", "\ud83d\ude00" = 1
        b = """\ud83d\ude00"""", c = "\\ud83d\\ude00 \" # \ud83d\ude00", d = ${"\ud83d\ude00"}"#;
    let expected = json!({
        "a": "😀 😀", "😀": 1, "b": r#"\ud83d\ude00""#, "c": r#"\ud83d\ude00 " # 😀"#, "d": 1,
    });
    assert_eq!(json(text), expected);
    assert!(refusal("\na = \"\\ud83d alone\"").starts_with("line 2: "));
}

#[test]
fn the_quoted_and_bare_pieces_of_a_key_are_joined() {
    for (key, expected) in [
        (r#"foo"10.0""#, json!({"foo10.0": 1})),
        (r#""a.b"c"#, json!({"a.bc": 1})),
        (r#""a""b""#, json!({"ab": 1})),
        (r#"a.b"c.d"e.f"#, json!({"a": {"bc.de": {"f": 1}}})),
        (r#""a"."b".c"#, json!({"a": {"b": {"c": 1}}})),
        (r#"a "b""#, json!({"a b": 1})),
    ] {
        assert_eq!(json(&format!("{key} = 1")), expected, "{key}");
        assert_eq!(json(&format!("{key} = 1\nz = ${{{key}}}"))["z"], 1, "{key}");
    }
}

#[test]
fn a_block_with_numbered_keys_is_a_list_where_one_is_wanted() {
    let text = "l { 10 = c, 0 = a, 2 = b, note = x }\nempty {}\njoined = ${l} [d]\nadded = ${l}\nadded += e\n\
                written = { 0 = a } [b]";
    let config = quillon_config::Config::parse(text).unwrap();
    let list = |path| {
        config
            .get::<Vec<String>>(path)
            .map(|it| it.unwrap().concat())
    };
    for (path, expected) in [
        ("l", "abc"),
        ("joined", "abcd"),
        ("added", "abce"),
        ("written", "ab"),
    ] {
        assert_eq!(list(path).unwrap(), expected);
    }
    assert_eq!(config.get("l").unwrap(), Some(['a', 'b', 'c']));
    assert!(list("empty").is_err());
    let error = config.get::<Vec<u8>>("l").unwrap_err();
    assert_eq!(error.key(), Some("l.0"));
}
