use quillon_postgres::Database;

#[test]
fn a_bad_url_names_its_fault_and_never_its_password() {
    for (url, expected) in [
        ("host=db password=hunter2", "must look like"),
        ("postgres://me:a@hunter2@db/x", "`%40`"),
        ("postgres://db?password=a@hunter2", "`%40`"),
        ("postgres://me:a@hunter2/b@db/x", "`%40`"),
        ("postgres://me:a@b?hunter2@db/x", "`%3F`"),
        ("postgres://me:hunter2%00@db/x", "NUL"),
        ("postgres://db/x?password=a&hunter2=b", "`%26`"),
        ("postgres://db/x?password=a&hunter2", "`%26`"),
        ("postgres://me:hunter2", "`port`"),
        ("postgres://me:hunter2@[::1/x", "IPv6"),
        (
            "postgres://me:hunter2@db/x?connect_timeout=soon",
            "whole number",
        ),
        ("postgres://me:hunter2@db/x?gssencmode=require", "TLS only"),
        (
            "postgres://me:hunter2@db/x?target_session_attrs=master",
            "primary",
        ),
        ("postgres://me:hunter2@a,b/x?port=1,2,3", "numbers of hosts"),
        ("postgres://me:hunter2@db/x?sslmod=require", "`sslmod`"),
        ("postgres://me:hunter2@db/x?sslmode=on", "verify-full"),
        (
            "postgres://me:hunter2@db/x?sslmode=verify-ca",
            "`sslrootcert=FILE`",
        ),
        (
            "postgres://me:hunter2@db/x?sslmode=require&sslrootcert=system",
            "verify-full",
        ),
    ] {
        let error = Database::check_url(url).expect_err(url);
        assert!(error.to_string().contains(expected), "{url}: {error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{url}: {error}");
    }
    Database::check_url("postgresql://me:a%40b/c@db:6432/x?sslmode=verify-full&connect_timeout=3")
        .unwrap();
}

#[tokio::test]
async fn a_refused_login_and_debug_output_hide_the_password() {
    let Some(url) = crate::server() else { return };
    let (credentials, rest) = url.split_once('@').unwrap();
    let password = credentials.rsplit(':').next().unwrap();
    assert!(!format!("{:?}", Database::connect(&url, 1).await.unwrap()).contains(password));

    let error = Database::connect(&format!("postgres://nobody:hunter2@{rest}"), 1)
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("password authentication failed"),
        "{error}"
    );
    assert!(!format!("{error:?}").contains("hunter2"));
}
