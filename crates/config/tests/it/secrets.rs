use std::collections::BTreeMap;

use quillon_config::Config;
use serde_json::json;

use crate::refusal;

#[test]
fn rendering_masks_secrets_under_every_root() {
    let text = r#"app.token = mine, quillon { tokens = [a, 1], db { Password = b, user = c },
        api-key = d, secret = "", "/user/token-*".size = 3 }"#;
    let expected = json!({"app": {"token": "***"}, "quillon": {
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
        (
            "nats://u:p@a:1, nats://u:p@b:2",
            "nats://u:***@a:1, nats://u:***@b:2",
        ),
        ("Authorization: Bearer abc", "Authorization:***"),
        (
            r#"{"user":"a","password":1234}"#,
            r#"{"user":"a","password":***"#,
        ),
        ("secrets:8200", "secrets:8200"),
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
fn rendering_masks_pairs_but_not_a_block_for_its_name() {
    let text = "app { headers = [[authorization, a], [accept, b]], env = [{ name = DB_PASSWORD, value = c }] }
        quillon.kafka.transports.api-keys { topic = d, properties.sasl.password = e }";
    let json = Config::parse(text).unwrap().to_masked_json();
    let app = json!({
        "headers": [["authorization", "***"], ["accept", "b"]],
        "env": [{"name": "DB_PASSWORD", "value": "***"}],
    });
    assert_eq!(json["app"], app);
    let transport = json!({"topic": "d", "properties": {"sasl": {"password": "***"}}});
    assert_eq!(
        json["quillon"]["kafka"]["transports"]["api-keys"],
        transport
    );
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
