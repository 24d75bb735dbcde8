//! A MySQL server whose settings can lose an order or fail every write is rejected by the start, at run time and by `doctor`.

use doorbuster::sandbox::{Mysql, MysqlOptions};

use crate::{cli::run, support::*};

fn is_mariadb() -> bool {
    servers().mysql.name == "MariaDB"
}

fn get_semi_sync_prefix() -> &'static str {
    if is_mariadb() { "rpl_semi_sync_master" } else { "rpl_semi_sync_source" }
}

/// A private server on which semi-synchronous replication can be enabled.
async fn start_stores() -> Stores {
    let config = if is_mariadb() { vec![] } else { vec!["plugin-load-add = semisync_source.so".into()] };
    let mysql = Mysql::start_with(servers(), MysqlOptions { config, ..MysqlOptions::default() }).await.unwrap();
    Stores::on(Stores::shared_redis().await, mysql).await
}

/// There is no standby, so a commit waits for `timeout_ms`.
async fn enable_semi_sync(stores: &Stores, wait_point: &str, timeout_ms: u32) {
    let prefix = get_semi_sync_prefix();
    let settings = [format!("wait_point = {wait_point}"), format!("timeout = {timeout_ms}"), "enabled = ON".into()];
    stores.sql(&settings.map(|setting| format!("SET GLOBAL {prefix}_{setting}")).join("; ")).await;
}

async fn get_finding(settings: &Settings, arguments: &[&str], check: &str) -> Value {
    let report = run(settings, &[&["doctor", "--json"][..], arguments].concat()).await.json();
    let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == check);
    finding.unwrap_or_else(|| panic!("no {check} in {report}")).clone()
}

async fn assert_rejected(stores: &Stores, check: &str, remedy: &str) {
    let node = Node::spawn(&stores.settings());
    assert_eq!(node.process().wait(PATIENCE).await.unwrap().code(), Some(1));
    assert!(node.log().contains(remedy), "{}", node.log());
    run(&stores.settings(), &["migrate"]).await.failed(remedy);
    assert_eq!(stores.sql("SHOW TABLES").await.len(), 0);
    let finding = get_finding(&stores.settings(), &[], check).await;
    assert_eq!((&finding["level"], &finding["remedy"]), (&json!("error"), &json!(remedy)));
}

#[tokio::test]
async fn unsafe_settings_fail_start_and_doctor() {
    let stores = start_stores().await;
    let mut cases = vec![
        ("mysql.writable", "binlog_format", "STATEMENT", "ROW"),
        ("mysql.durability", "innodb_flush_log_at_trx_commit", "2", "1"),
        ("mysql.durability", "sync_binlog", "0", "1"),
        ("mysql.constraints", "unique_checks", "OFF", "ON"),
    ];
    if is_mariadb() {
        cases.push(("mysql.constraints", "check_constraint_checks", "OFF", "ON"));
    }
    for (check, name, unsafe_value, expected) in cases {
        stores.sql(&format!("SET GLOBAL {name} = {unsafe_value}")).await;
        assert_rejected(&stores, check, &format!("set {name} = {expected}")).await;
        stores.sql(&format!("SET GLOBAL {name} = {expected}")).await;
    }
    enable_semi_sync(&stores, "AFTER_COMMIT", 1).await;
    let remedy = format!("set {}_wait_point = AFTER_SYNC", get_semi_sync_prefix());
    assert_rejected(&stores, "mysql.replication", &remedy).await;
}

#[tokio::test]
async fn after_commit_at_run_time_suspends_confirmation() {
    let fleet = Fleet::on(start_stores().await, 1, |settings| settings.set("orders.wait_ms", 500)).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(2)).await;
    let order = api.won("s", "ann").await;

    enable_semi_sync(&fleet.stores, "AFTER_COMMIT", 1).await;

    api.logs("AFTER_SYNC").await;
    assert_eq!(api.buy("s", "bob").await.expect(202)["status"], "queued");
    api.pay("s", &order, "payment").await.refused(503, "unavailable");
    fleet.stores.sql(&format!("SET GLOBAL {}_wait_point = AFTER_SYNC", get_semi_sync_prefix())).await;
    api.won("s", "bob").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn failover_to_after_commit_server_confirms_nothing() {
    let stores = start_stores().await;
    let proxy = Proxy::to(stores.mysql.port()).await;
    let url = stores.mysql_url_via(&proxy);
    let fleet = Fleet::on(stores, 1, |settings| settings.set("mysql.url", url).set("orders.wait_ms", 1000)).await;
    fleet.open_sale("s", sale(2)).await;
    fleet[0].won("s", "ann").await;
    proxy.refuse();
    enable_semi_sync(&fleet.stores, "AFTER_COMMIT", u32::MAX).await;

    proxy.heal();

    assert_eq!(fleet[0].buy("s", "bob").await.expect(202)["status"], "queued");
    assert_eq!(fleet.stores.count("SELECT COUNT(*) FROM orders").await, 1);
}

#[tokio::test]
async fn after_sync_confirms_nothing_without_standby() {
    let fleet = Fleet::on(start_stores().await, 1, |settings| settings.set("orders.wait_ms", 1000)).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(2)).await;
    let order = api.won("s", "ann").await;

    enable_semi_sync(&fleet.stores, "AFTER_SYNC", u32::MAX).await;

    for _ in 0..2 {
        assert_eq!(api.buy("s", "bob").await.expect(202)["status"], "queued");
        api.pay("s", &order, "payment").await.refused(503, "unavailable");
    }
}

#[tokio::test]
async fn doctor_warns_of_short_semi_sync_timeout() {
    let stores = start_stores().await;
    for (timeout_ms, expected) in [(10_000, "warning"), (u32::MAX, "ok")] {
        enable_semi_sync(&stores, "AFTER_SYNC", timeout_ms).await;
        assert_eq!(get_finding(&stores.settings(), &[], "mysql.replication").await["level"], expected);
    }
}

#[tokio::test]
async fn doctor_rejects_innodb_read_only() {
    let stores = start_stores().await;
    stores.mysql.process().stop().await.unwrap();
    let config_file = stores.mysql.get_config_path();
    let config = std::fs::read_to_string(&config_file).unwrap();
    // The init file creates the account, which exists by now.
    let lines: Vec<_> = config.lines().filter(|line| !line.starts_with("init-file")).collect();
    std::fs::write(config_file, lines.join("\n") + "\ninnodb-read-only = ON\n").unwrap();
    stores.mysql.restart().await.unwrap();

    let finding = get_finding(&stores.settings(), &[], "mysql.writable").await;

    assert_eq!(finding["level"], "error");
    assert_eq!(finding["detail"], "the server is read-only: innodb_read_only is ON");
}

#[tokio::test]
async fn doctor_warns_of_max_connections() {
    let settings = Stores::shared().await.settings();
    let per_replica = doorbuster::mysql::Mysql::get_max_connections();

    let finding = get_finding(&settings, &["--replicas", "100"], "mysql.connections").await;

    let expected = format!("100 replicas x {per_replica} connections = {per_replica}00, but max_connections is 1000");
    assert_eq!((&finding["level"], &finding["detail"]), (&json!("warning"), &json!(expected)));
}

#[tokio::test]
async fn doctor_warns_of_max_user_connections() {
    let stores = Stores::shared().await;
    let database = &stores.database;
    let account = format!("'{database}_limited'@'127.0.0.1'");
    stores.sql(&format!("CREATE USER {account} IDENTIFIED BY 'test-password' WITH MAX_USER_CONNECTIONS 20")).await;
    stores.sql(&format!("GRANT ALL ON {database}.* TO {account}")).await;
    let url = format!("mysql://{database}_limited:test-password@127.0.0.1:{}/{database}", stores.mysql.port());

    let finding = get_finding(&stores.settings().set("mysql.url", url), &[], "mysql.connections").await;

    assert_eq!(finding["level"], "warning");
    assert!(finding["detail"].as_str().unwrap().ends_with("but max_user_connections is 20"), "{finding}");
}
