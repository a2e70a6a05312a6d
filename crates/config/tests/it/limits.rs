use crate::{json, refusal};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(|n| line(n) + "\n").collect()
}

#[test]
fn nesting_of_every_kind_is_limited() {
    let dotted = |segments: usize| format!("{} = 1", vec!["a"; segments].join("."));
    assert!(json(&dotted(64)).is_object());
    for text in [
        dotted(65),
        dotted(10_000),
        format!("a = {}", "[".repeat(10_000)),
        "a {".repeat(10_000),
        format!("{}{}", "a.a.a = [{".repeat(20), "}]".repeat(20)),
        "a0 = 1\n".to_owned() + &lines(100, |n| format!("a{n} = [${{a{}}}]", n - 1)),
    ] {
        let error = refusal(&text);
        assert!(
            error.starts_with("line ") && error.contains("the limit of"),
            "{error}"
        );
    }
}

#[test]
fn text_is_limited() {
    assert_eq!(json(&"#".repeat(1 << 20)), serde_json::json!({}));
    assert!(refusal(&"#".repeat((1 << 20) + 1)).contains("limit of 1 MiB"));
}

#[test]
fn substitutions_cannot_exhaust_memory_or_the_stack() {
    let doubling = lines(60, |n| format!("a{n} = ${{a{0}}}${{a{0}}}", n - 1));
    assert!(refusal(&format!("a0 = xx\n{doubling}")).contains("limit of 64 MiB"));

    let chain =
        |count| "a0 = 7\n".to_owned() + &lines(count, |n| format!("a{n} = ${{a{}}}", n - 1));
    assert_eq!(json(&chain(128))["a128"], 7);
    assert!(refusal(&chain(10_000)).contains("limit of 128 levels"));
}

#[test]
fn many_keys_and_appends_are_all_kept() {
    let read = json(&lines(10_000, |n| {
        format!("q.d.k{n} = ${{?NO_A}}{n}\nq.l += {n}")
    }));
    assert_eq!(read["q"]["d"].as_object().unwrap().len(), 10_000);
    assert_eq!(read["q"]["l"][9_999], 10_000);
}

#[test]
fn a_block_reopened_many_times_stays_within_the_limits() {
    let read = json(&(lines(5_000, |n| format!("q {{ k{n} = ${{q.base}} }}")) + "q.base = 7"));
    assert_eq!(read["q"]["k5000"], 7);
}
