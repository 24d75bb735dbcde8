//! Schema migrations: checksums, reruns after a crash, and a start while MySQL returns transient errors.

use doorbuster::sandbox::{Mysql, MysqlOptions};
use mysql_async::{Conn, Opts, OptsBuilder, prelude::Queryable};

use crate::{cli::run, support::*};

const SELECT_CHECKSUMS: &str = "SELECT name, checksum FROM schema_migrations ORDER BY name";

async fn create_migrated_stores() -> Stores {
    let stores = Stores::shared().await;
    run(&stores.settings(), &["migrate"]).await.succeeded();
    stores
}

async fn create_stores_with_modified_migration() -> Stores {
    let stores = create_migrated_stores().await;
    stores.sql("UPDATE schema_migrations SET checksum = SHA2('modified', 256) WHERE name = '0002_webhooks'").await;
    stores
}

async fn dump_schema(stores: &Stores) -> Vec<Vec<Value>> {
    let mut definitions = Vec::new();
    for table in stores.sql("SHOW TABLES").await {
        definitions.extend(stores.sql(&format!("SHOW CREATE TABLE {}", table[0].as_str().unwrap())).await);
    }
    definitions
}

/// Returns the URL of a new account that has every privilege on the test's database, and no global one.
async fn create_account(stores: &Stores, resource_limits: &str) -> String {
    let name = &stores.database;
    stores.sql(&format!("CREATE USER {name}@'127.0.0.1' IDENTIFIED BY 'test-password' {resource_limits}")).await;
    stores.sql(&format!("GRANT ALL ON {name}.* TO {name}@'127.0.0.1'")).await;
    format!("mysql://{name}:test-password@127.0.0.1:{}/{name}", stores.mysql.port())
}

async fn open_connection(url: &str) -> Conn {
    Conn::new(OptsBuilder::from_opts(Opts::from_url(url).unwrap()).prefer_socket(false)).await.unwrap()
}

/// Starts a replica, and runs `clear_error` once the replica has logged the server error `code`.
async fn assert_start_retries(settings: &Settings, code: u16, clear_error: impl AsyncFnOnce()) {
    let node = Node::spawn(settings);
    node.logs(&format!("ERROR {code} ")).await;
    clear_error().await;
    node.replica.await_ready().await.unwrap();
}

#[tokio::test]
async fn modified_migration_fails_the_start() {
    let node = Node::spawn(&create_stores_with_modified_migration().await.settings());
    assert_eq!(node.process().wait(PATIENCE).await.unwrap().code(), Some(1));
    assert!(node.log().contains("migration 0002_webhooks was applied with checksum"), "{}", node.log());
}

#[tokio::test]
async fn modified_migration_fails_doctor() {
    let output = run(&create_stores_with_modified_migration().await.settings(), &["doctor", "--json"]).await;
    assert_eq!(output.code, Some(1));
    let report = output.json();
    let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["level"] == "error").unwrap();
    assert_eq!(finding["check"], "mysql.migrations");
    assert!(finding["detail"].as_str().unwrap().contains("0002_webhooks"), "{finding}");
}

#[tokio::test]
async fn missing_checksums_are_adopted() {
    let stores = create_migrated_stores().await;
    let expected = stores.sql(SELECT_CHECKSUMS).await;
    assert!(expected.iter().all(|row| row[1].is_string()), "{expected:?}");
    stores.sql("ALTER TABLE schema_migrations DROP COLUMN checksum").await;

    run(&stores.settings(), &["migrate"]).await.succeeded();
    assert_eq!(stores.sql(SELECT_CHECKSUMS).await, expected);
}

/// A crash between a migration's last statement and its row in `schema_migrations`, for each migration in turn.
#[tokio::test]
async fn every_migration_can_be_rerun() {
    let stores = create_migrated_stores().await;
    let expected_checksums = stores.sql(SELECT_CHECKSUMS).await;
    let expected_schema = dump_schema(&stores).await;
    for row in expected_checksums.iter().rev() {
        stores.sql(&format!("DELETE FROM schema_migrations WHERE name >= {}", row[0])).await;
        run(&stores.settings(), &["migrate"]).await.succeeded();
        assert_eq!(stores.sql(SELECT_CHECKSUMS).await, expected_checksums);
        assert_eq!(dump_schema(&stores).await, expected_schema, "after a rerun from {}", row[0]);
    }
}

#[tokio::test]
async fn start_retries_at_account_connection_limit() {
    let stores = Stores::shared().await;
    let url = create_account(&stores, "WITH MAX_USER_CONNECTIONS 1").await;
    let _connection = open_connection(&url).await;
    let remove_limit = format!("ALTER USER {}@'127.0.0.1' WITH MAX_USER_CONNECTIONS 100", stores.database);
    let settings = stores.settings().set("mysql.url", url);
    assert_start_retries(&settings, 1226, async || drop(stores.sql(&remove_limit).await)).await;
}

#[tokio::test]
async fn start_retries_while_server_rejects_connections() {
    // MariaDB lets `max_user_connections` change only if it started with a value.
    let options = MysqlOptions { config: vec!["max_user_connections = 100".into()], ..Default::default() };
    let stores = Stores::on(Stores::shared_redis().await, Mysql::start_with(servers(), options).await.unwrap()).await;
    let url = create_account(&stores, "").await;
    let settings = stores.settings().set("mysql.url", &url);
    let mut admin_connection = stores.connection().await;
    let _connection = open_connection(&url).await;
    let mut cases = vec![(1203, "max_user_connections", 1, 100)];
    if servers().mysql.name == "MySQL" {
        cases.push((3032, "offline_mode", 1, 0));
    }
    for (code, variable, rejecting_value, normal_value) in cases {
        let mut set_variable =
            async |value| admin_connection.query_drop(format!("SET GLOBAL {variable} = {value}")).await.unwrap();
        set_variable(rejecting_value).await;
        assert_start_retries(&settings, code, async || set_variable(normal_value).await).await;
    }
}

#[tokio::test]
async fn start_retries_after_killed_query() {
    let stores = create_migrated_stores().await;
    let mut lock_holder = stores.connection().await;
    lock_holder.query_drop("LOCK TABLES schema_migrations WRITE").await.unwrap();
    let node = Node::spawn(&stores.settings());
    let select_blocked =
        "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'SELECT * FROM schema_m%'";
    eventually("error 1317 in the log", async || {
        for row in stores.sql(select_blocked).await {
            // The statement may have reached its lock wait timeout, and its connection closed, in the meantime.
            let _ = lock_holder.query_drop(format!("KILL QUERY {}", row[0])).await;
        }
        node.log().contains("ERROR 1317 ")
    })
    .await;
    lock_holder.disconnect().await.unwrap();
    node.replica.await_ready().await.unwrap();
}
