//! The private servers run with the recommended settings and leave nothing behind.

use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use doorbuster::sandbox::{Process, Redis, Scratch};

use crate::support::*;

#[tokio::test]
async fn the_servers_run_with_the_recommended_settings() {
    let stores = Stores::shared().await;
    assert_eq!(stores.redis.info("maxmemory_policy").await.unwrap(), "noeviction");
    assert_eq!(stores.redis.info("aof_enabled").await.unwrap(), "1");
    let settings = "SELECT @@log_bin, @@sync_binlog, @@innodb_flush_log_at_trx_commit, @@binlog_format, @@bind_address";
    assert_eq!(json!(stores.sql(settings).await), json!([[1, 1, 1, "ROW", "127.0.0.1"]]));
}

#[tokio::test]
async fn redis_restarts_with_its_data_with_older_data_or_with_none() {
    let redis = Redis::start(servers()).await.unwrap();
    let value = async || redis.command(&["GET", "key"]).await.unwrap();
    redis.command(&["SET", "key", "old"]).await.unwrap();
    let snapshot = redis.snapshot().await.unwrap();
    redis.command(&["SET", "key", "new"]).await.unwrap();

    redis.process().stop().await.unwrap();
    redis.restart().await.unwrap();
    assert_eq!(value().await, "new");
    redis.restart_from(&snapshot).await.unwrap();
    assert_eq!(value().await, "old");
    redis.restart_empty().await.unwrap();
    assert_eq!(value().await, Value::Null);
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let options = doorbuster::sandbox::RedisOptions { config: vec!["no-such-setting 1".into()], ..Default::default() };
    let error = Redis::start_with(servers(), options).await.unwrap_err();
    assert!(format!("{error:#}").contains("no-such-setting"), "{error:#}");
}

/// `redis-tools` without `redis-server` leaves the server's executable under the name `redis-check-rdb` alone.
/// The test runs itself again with `DOORBUSTER_SERVERS` naming such a directory.
#[tokio::test]
async fn redis_starts_from_the_executable_in_redis_tools() {
    const CHILD_MARKER: &str = "SANDBOX_TEST_REDIS_TOOLS";
    if std::env::var_os(CHILD_MARKER).is_some() {
        assert!(servers().redis.path.ends_with("redis-check-rdb"), "{:?}", servers().redis);
        let redis = Redis::start(servers()).await.unwrap();
        return assert_eq!(redis.command(&["PING"]).await.unwrap(), "PONG");
    }
    let scratch = Scratch::new().unwrap();
    symlink(&servers().redis.path, scratch.path().join("redis-check-rdb")).unwrap();
    symlink(&servers().mysql.path, scratch.path().join("mysqld")).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("redis_starts_from_the_executable").env(CHILD_MARKER, "1").env("DOORBUSTER_SERVERS", scratch.path());
    let child = Process::spawn(command, scratch.path().join("log")).unwrap();
    assert!(child.wait(PATIENCE).await.unwrap().success(), "{}", child.log());
    assert!(child.log().contains("1 passed"), "{}", child.log());
}

/// The test runs itself again as the parent that is killed.
#[tokio::test]
async fn a_frozen_server_and_its_files_are_gone_after_its_parent_is_killed() {
    const REPORT: &str = "SANDBOX_TEST_REPORT";
    if let Some(report) = std::env::var_os(REPORT) {
        let redis = Redis::start(servers()).await.unwrap();
        let directory = redis.command(&["CONFIG", "GET", "dir"]).await.unwrap()[1].take();
        redis.process().freeze();
        std::fs::write(report, json!([redis.port(), directory]).to_string()).unwrap();
        return tokio::time::sleep(PATIENCE).await;
    }
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let scratch = Scratch::new().unwrap();
        let report = scratch.path().join("report");
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg("a_frozen_server_and_its_files_are_gone").env(REPORT, &report);
        let parent = Process::spawn(command, scratch.path().join("log")).unwrap();
        let read = async || serde_json::from_slice::<(u16, String)>(&std::fs::read(&report).ok()?).ok();
        let (port, directory) = eventually_some("the server to start", read).await;
        let listens = || TcpStream::connect(("127.0.0.1", port)).is_ok();
        assert!(listens() && Path::new(&directory).exists());

        parent.signal(signal);
        eventually("the files to go", async || !Path::new(&directory).exists()).await;
        eventually("the server to go", async || !listens()).await;
    }
}
