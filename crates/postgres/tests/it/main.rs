//! The PostgreSQL stores, without a running system. `cargo xtask test` starts the server.

mod appends;
mod connections;
mod stores;
#[cfg(unix)]
mod tls;
mod urls;

use tokio_postgres::{Client, NoTls};

/// A schema of its own on the test server.
struct Site {
    url: String,
    sql: Client,
}

/// The test server's URL. Without one the test is skipped, except in CI.
fn server() -> Option<String> {
    let url = std::env::var("QUILLON_TEST_POSTGRES_URL").ok();
    if url.is_none() {
        assert!(
            !std::env::var("CI").is_ok_and(|ci| ci == "true"),
            "CI must set QUILLON_TEST_POSTGRES_URL"
        );
        eprintln!("skipped: QUILLON_TEST_POSTGRES_URL is not set; run `cargo xtask test`");
    }
    url
}

async fn site() -> Option<Site> {
    let (server, schema) = (server()?, format!("test_{}", uuid::Uuid::new_v4().simple()));
    let url = format!(
        "{server}{}options=-csearch_path%3D{schema}",
        if server.contains('?') { '&' } else { '?' }
    );
    let (sql, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
    tokio::spawn(connection);
    sql.batch_execute(&format!("CREATE SCHEMA {schema}"))
        .await
        .unwrap();
    Some(Site { url, sql })
}
