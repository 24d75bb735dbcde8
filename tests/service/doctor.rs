//! `doctor` and `migrate`, against stores that are sound and stores that are not.

mod mysql_requirements;

use doorbuster::sandbox::Port;

use crate::{cli::run, support::*};

/// The checks that found something, with their levels, in the order of the report.
async fn findings(settings: &Settings) -> Vec<String> {
    let ran = run(settings, &["doctor", "--json"]).await;
    let report = ran.json();
    assert_eq!(ran.code, Some(if report["ok"] == true { 0 } else { 1 }));
    assert!(!ran.out.contains("hunter2") && !ran.err.contains("hunter2"), "{ran:#?}");
    let found = report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] != "ok");
    let found = found.inspect(|finding| assert!(finding["remedy"].is_string(), "{finding}"));
    found.map(|finding| format!("{} {}", finding["level"], finding["check"]).replace('"', "")).collect()
}

#[tokio::test]
async fn sound_stores_lack_only_the_tables_which_migrate_makes() {
    let settings = Stores::shared().await.settings();
    assert_eq!(findings(&settings).await, ["warning mysql.tables"]);
    for _ in 0..2 {
        run(&settings, &["migrate"]).await.succeeded();
    }
    assert_eq!(findings(&settings).await, [""; 0]);
    assert!(run(&settings, &["doctor"]).await.succeeded().out.ends_with("Errors: 0. Warnings: 0.\n"));
}

#[tokio::test]
async fn an_evicting_redis_a_narrow_user_and_weak_keys_are_found() {
    let stores = Stores::private_redis().await;
    run(&stores.settings(), &["migrate"]).await.succeeded();
    stores.redis(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "appendonly", "no"]).await;
    stores.redis(&["ACL", "SETUSER", "narrow", "on", ">hunter2", "~*", "resetchannels", "+@all", "-config"]).await;
    let url = format!("redis://narrow:hunter2@127.0.0.1:{}", stores.redis.port());
    let settings = stores.settings().set("redis.url", url).set("auth.admin_key", "hunter2");
    assert_eq!(
        findings(&settings).await,
        ["error keys", "error redis.eviction", "warning redis.persistence", "error redis.commands"]
    );
}

#[tokio::test]
async fn what_cannot_be_reached_is_reported_all_at_once() {
    let unused = Port::claim().unwrap();
    let settings = Settings::new()
        .set("redis.url", format!("redis://:hunter2@{}", unused.address()))
        .set("mysql.url", format!("mysql://me:hunter2@{}/shop", unused.address()))
        .set("auth.jwks_url", format!("http://{}/keys?key=hunter2", unused.address()));
    assert_eq!(findings(&settings).await, ["error keys", "error keys.jwks", "error redis", "error mysql"]);
    assert_eq!(findings(&settings.set("cache.refresh_ms", "often")).await, ["error settings"]);
}

#[tokio::test]
async fn a_sale_with_no_keeper_is_found_until_a_worker_runs() {
    let mut fleet = Fleet::with(1, |settings| settings.role("api")).await;
    fleet[0].put_sale("s", sale(5)).await.expect(201);
    assert_eq!(findings(&fleet.settings).await, ["error keepers"]);
    fleet.add(|settings| settings.role("worker")).await;
    eventually("a keeper", async || findings(&fleet.settings).await.is_empty()).await;
    fleet.close("s").await;
}
