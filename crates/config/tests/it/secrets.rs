use std::collections::BTreeMap;

use quillon_config::Config;
use serde_json::json;

use crate::refusal;

#[test]
fn rendering_masks_secrets_under_quillon_only() {
    let text = r#"app.token = mine, quillon { tokens = [a, 1], db { Password = b, user = c },
        api-key = d, secret = "", "/user/token-*".size = 3 }"#;
    let expected = json!({"app": {"token": "mine"}, "quillon": {
        "tokens": ["***", "***"], "db": {"Password": "***", "user": "c"},
        "api-key": "***", "secret": "", "/user/token-*": {"size": 3}}});
    assert_eq!(Config::parse(text).unwrap().to_masked_json(), expected);
}

#[test]
fn rendering_masks_credentials_in_connection_strings() {
    for (url, masked) in [
        (
            "postgres://app:p@s/s@db/orders",
            "postgres://app:***@db/orders",
        ),
        ("nats://t0k3n@broker:4222", "nats://***@broker:4222"),
        ("postgres://db/x?user=app&password=a@b", "postgres://***"),
        (
            "postgres://app:pw@db/x?sslpassword=b",
            "postgres://app:***@db/x?sslpassword=***",
        ),
        ("host=db password = 'a b'", "host=db password =***"),
        (
            "postgres://db:5432/orders?sslmode=require",
            "postgres://db:5432/orders?sslmode=require",
        ),
    ] {
        let config = Config::parse(&format!("quillon.url = {url:?}")).unwrap();
        assert_eq!(config.to_masked_json()["quillon"]["url"], masked);
    }
}

#[test]
fn errors_show_no_secret() {
    let config = Config::parse("a.token = hunter2\nurl = \"db://u:hunter2@h\"").unwrap();
    for shown in [
        config.get::<u8>("a.token").unwrap_err().to_string(),
        format!("{:?}", config.get::<BTreeMap<String, ()>>("a").unwrap_err()),
        config.get::<u8>("url.pool").unwrap_err().to_string(),
        config
            .error_at("url", "cannot open db://u:hunter2@h")
            .to_string(),
        config.error_at("a", "hunter2 is too short").to_string(),
        format!("{config:?}"),
        refusal("password = hunter2+x"),
        refusal("hunter = 1, password = hunter2@x"),
    ] {
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}
