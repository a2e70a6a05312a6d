use std::time::Duration;

use quillon::prelude::*;

use crate::common::*;

async fn error_of(config: &str) -> String {
    ActorSystem::builder("test")
        .config_str(config)
        .start()
        .await
        .expect_err("it must fail")
        .to_string()
}

#[tokio::test]
async fn code_beats_the_file_field_by_field() {
    let folder = tempfile::tempdir().unwrap();
    let (file, database) = (
        folder.path().join("application.conf"),
        folder.path().join("a.db"),
    );
    let text = format!(
        "quillon {{ dead-letters {{ store = off, max-entries = 7, retention = 2h }}, journal.url = {:?} }}
         shop.timeout = 3s",
        format!("sqlite:{}", database.display())
    );
    std::fs::write(&file, text).unwrap();
    let system = ActorSystem::builder("orders")
        .config_file(&file)
        .dead_letters(
            DeadLetterOptions::new()
                .store(Store::Persistent)
                .max_entries(5_000),
        )
        .register::<Order>()
        .start()
        .await
        .unwrap();
    let queue = system.dead_letters();
    assert_eq!(
        (queue.store(), queue.capacity()),
        (Store::Persistent, 5_000)
    );
    assert_eq!(queue.settings().retention, Duration::from_secs(7_200));
    assert_eq!(queue.settings().max_replays, 3);
    assert_eq!(
        system.config().get("shop.timeout").unwrap(),
        Some(Duration::from_secs(3))
    );
    assert!(database.exists());
    system.terminate().await.unwrap();
}

#[tokio::test]
async fn bad_settings_fail_the_start_and_name_the_cause() {
    let persistent =
        |url| format!("quillon {{ dead-letters.store = persistent, journal.url = {url:?} }}");
    let folder = tempfile::tempdir().unwrap();
    for (config, expected) in [
        (
            "quillon.dead-letter.store = memory".into(),
            "`dead-letters`",
        ),
        (
            "quillon.dead-letters.max-entris = 5".into(),
            "`max-entries`",
        ),
        ("quillon.dead-letters.store = disk".into(), "persistent"),
        (
            "quillon.dead-letters.max-entries = 0".into(),
            "must be positive",
        ),
        (persistent("orders.db".to_owned()), "no scheme"),
        (persistent("sqlite::memory:".into()), "must name a file"),
        (persistent("sqlite://:memory:".into()), "must name a file"),
        (
            persistent(format!("sqlite:{}/a.db?mode=rwc", folder.path().display())),
            "no parameters",
        ),
        (
            persistent("mysql://me:hunter2@db/x".into()),
            "no `mysql` database",
        ),
        (
            persistent(format!("sqlite:{}/missing/a.db", folder.path().display())),
            "its folder must exist",
        ),
    ] {
        let error = error_of(&config).await;
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{config}: {error}"
        );
    }
    let missing = ActorSystem::builder("test")
        .config_file(folder.path().join("no.conf"))
        .start()
        .await;
    assert!(missing.err().unwrap().to_string().contains("no.conf"));
}

#[tokio::test]
async fn two_types_cannot_share_a_name() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Twin;
    impl Durable for Twin {
        const NAME: &'static str = Order::NAME;
    }
    let builder = ActorSystem::builder("test")
        .register::<Order>()
        .register::<Order>()
        .register::<Twin>();
    assert!(
        builder
            .start()
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("are both named `test.Order`")
    );
}

#[tokio::test]
async fn two_systems_on_one_database_keep_apart() {
    let site = Site::new(Store::Persistent);
    let (first, first_queue) = site.start().await;
    let (second, second_queue) = site
        .start_with(DeadLetterOptions::new().persistence_id("other"))
        .await;
    lose(&first, "/user/a", [1]);
    lose(&second, "/user/a", [2]);
    assert_eq!(ids(&first_queue, Filter::new()).await, [1]);
    assert_eq!(ids(&second_queue, Filter::new()).await, [2]);
}

/// It is the compiler's recursion limit that this would run into.
#[tokio::test]
async fn a_system_can_be_started_deep_inside_other_futures() {
    macro_rules! nested {
        ($inner:expr,) => { $inner };
        ($inner:expr, $level:tt $($more:tt)*) => { async { nested!($inner, $($more)*).await } };
    }
    let start = ActorSystem::builder("deep").config_str("").start();
    let system = tokio::spawn(nested!(start, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16));
    assert_eq!(system.await.unwrap().unwrap().name(), "deep");
}
