//! Passwords, least privileges and TLS, for both stores. The privileges are read from the manual.

use doorbuster::sandbox::{Mysql, MysqlOptions, Redis, RedisOptions};

use crate::{cli::run, support::*};

const MANUAL: &str = include_str!("../../docs/stores.md");
const PASSWORD: &str = "s3cret@/word";
const ENCODED: &str = "s3cret%40%2Fword";

fn documented(start: &str) -> String {
    MANUAL.lines().find(|line| line.starts_with(start)).unwrap().replace("PASSWORD", PASSWORD)
}

#[tokio::test]
async fn the_documented_privileges_are_enough_over_tls_and_a_wrong_certificate_is_refused() {
    let (certificates, stranger) = (Certificates::new("127.0.0.1"), Certificates::new("127.0.0.1"));
    let tls = Some(certificates.tls.clone());
    let redis = RedisOptions { password: Some("other".into()), tls: tls.clone(), ..Default::default() };
    let mysql = MysqlOptions { tls, ..Default::default() };
    let (redis, mysql) = tokio::join!(Redis::start_with(servers(), redis), Mysql::start_with(servers(), mysql));
    let stores = Stores::on(redis.unwrap(), mysql.unwrap()).await;
    stores.redis(&documented("ACL SETUSER").split(' ').collect::<Vec<_>>()).await;
    stores.sql(&documented("CREATE USER").replace(';', " REQUIRE SSL")).await;
    stores.sql(&documented("GRANT").replace("shop", &stores.database)).await;

    let redis_url = format!("rediss://doorbuster:{ENCODED}@127.0.0.1:{}/3", stores.redis.port());
    let mysql_url = format!("mysql://doorbuster:{ENCODED}@127.0.0.1:{}/{}", stores.mysql.port(), stores.database);
    let receiver = Receiver::start().await;
    let fleet = Fleet::on(stores, 2, |settings| {
        let settings = settings.unset("redis.prefix").unset("cache.channel").file(receiver.table("shop"));
        let settings = settings.set("redis.url", &redis_url).set("redis.ca_file", certificates.ca_file());
        settings.set("mysql.url", &mysql_url).set("mysql.tls", true).set("mysql.ca_file", certificates.ca_file())
    })
    .await;
    fleet.open_sale("s", sale(5)).await;
    let orders = fleet.winners("s", 0..2).await;
    fleet[0].pay("s", &orders[0].id(), "payment").await.expect(200);
    fleet[1].cancel("s", "buyer-1", &orders[1].id()).await.expect(200);
    fleet.close("s").await;
    eventually("a webhook", async || !receiver.accepted("s").is_empty()).await;
    run(&fleet.settings, &["doctor"]).await.succeeded();
    assert_eq!(fleet.stores.redis(&["ACL", "LOG"]).await, json!([]), "nothing was denied");
    assert!(fleet.nodes.iter().all(|node| node.outages("mysql_writes") == (0, 0)), "MySQL denied a statement");

    let by_name = |url: &str| url.replace("127.0.0.1", "localhost");
    let settings = || fleet.settings.clone();
    let mistakes = [
        (settings().set("redis.ca_file", stranger.ca_file()), "InvalidCertificate"),
        (settings().set("redis.url", by_name(&redis_url)), "NotValidForName"),
        (settings().set("redis.url", redis_url.replace("s3cret", "s3cret2")), "WRONGPASS"),
        (settings().set("mysql.ca_file", stranger.ca_file()), "invalid peer certificate"),
        (settings().set("mysql.url", by_name(&mysql_url)), "not valid for name"),
        (settings().set("mysql.url", mysql_url.replace("s3cret", "s3cret2")), "Access denied"),
        (settings().unset("mysql.tls").unset("mysql.ca_file"), "Access denied"),
    ];
    for (settings, cause) in mistakes {
        let node = Node::spawn(&settings.set("log.filter", "trace"));
        node.logs(cause).await;
        assert!(!node.log().contains("s3cret"), "a password is in the log");
    }

    let trusting = Node::start(&settings().set("mysql.tls", "required").unset("mysql.ca_file")).await;
    trusting.admin_get("/sales/s").await.expect(200);
}

#[tokio::test]
async fn a_store_setting_that_cannot_work_stops_the_start() {
    let stores = Stores::shared().await;
    let (settings, port) = (stores.settings(), stores.redis.port().to_string());
    let url = |url: &str| settings.clone().set("redis.url", url.replace("PORT", &port));
    let not_pem = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let mistakes = [
        (url("redis-sentinel://:s3cret@127.0.0.1:PORT"), "sentinelServiceName"),
        (url("redis://s3cret@127.0.0.1:PORT"), "redis://:password@host"),
        (url("rediss://127.0.0.1:PORT").set("redis.ca_file", not_pem), "redis.ca_file"),
        (settings.clone().set("mysql.tls", true).set("mysql.ca_file", not_pem), "mysql.ca_file"),
    ];
    for (settings, cause) in mistakes {
        let node = Node::spawn(&settings);
        assert!(!node.process().wait(PATIENCE).await.unwrap().success());
        let log = node.log();
        assert!(log.contains(cause) && !log.contains("s3cret"), "{log}");
    }
}
