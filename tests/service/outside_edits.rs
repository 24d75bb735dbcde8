//! An outside tool edits `sale_items.total`: the difference goes on sale at the next reconcile, or by the binlog.

use doorbuster::sandbox::{Mysql, MysqlOptions};

use crate::support::*;

const ADD_ONE: &str = "UPDATE sale_items SET total = total + 1";
const FOLLOWING: &str = "following the binlog";
const UNREADABLE: &str = "the binlog is not readable";

/// Sells one more unit, of a sale that was sold out.
async fn sells_one(node: &Api) {
    let buyer = uuid::Uuid::now_v7().to_string();
    eventually("the added unit to sell", async || matches!(node.buy("s", &buyer).await.status, 200 | 201)).await;
}

/// The order makes sure that the keeper has made its first comparison.
async fn sell_out(fleet: &Fleet) {
    fleet.open_sale("s", sale(1)).await;
    fleet[0].buy("s", "first").await.expect(201);
}

async fn await_log(node: &Node, text: &str) {
    eventually(text, async || node.log().contains(text)).await;
}

async fn adjustments(node: &Api) -> Vec<Value> {
    let feed = node.admin_get("/sales/s/events").await.expect(200);
    let events = feed["data"].as_array().unwrap().iter().filter(|event| event["type"] == "stock.adjusted");
    events.map(|event| event["data"]["delta"].clone()).collect()
}

#[tokio::test]
async fn an_edit_becomes_an_adjustment_and_leaves_the_queued_orders_their_units() {
    let adjust = |settings: Settings| settings.set("sync.binlog", "off").set("sync.reconcile_ms", 100).role("api");
    let mut fleet = Fleet::with(1, adjust).await;
    fleet.open_sale("s", sale(3)).await;
    fleet[0].buy("s", "queued").respond_async().await.expect(202);
    fleet.stores.sql("UPDATE sale_items SET total = 10").await;
    fleet.add(|settings| settings.role("worker")).await;
    eventually("the rise", async || fleet[0].stock("s").await["available"] == 9).await;

    fleet.stores.sql("UPDATE sale_items SET total = 4").await;
    eventually("the cut", async || fleet[0].stock("s").await["available"] == 3).await;

    assert_eq!(adjustments(&fleet[0]).await, [7, -6]);
    fleet.close("s").await;
    assert_eq!(fleet[1].rebuilds("wrong_count").await, 0.0);
    assert!(!fleet[1].log().contains(FOLLOWING));
}

#[tokio::test]
async fn the_binlog_brings_an_edit_however_it_is_logged_and_our_own_writes_cause_no_look() {
    let stores = Stores::shared().await;
    let proxy = Proxy::to(stores.mysql.port()).await;
    let url = stores.mysql_url_via(&proxy);
    let fleet = Fleet::on(stores, 1, |settings| rarely_reconciling(settings).set("mysql.url", url)).await;
    sell_out(&fleet).await;
    await_log(&fleet[0], FOLLOWING).await;

    for logging in ["binlog_row_image = FULL", "binlog_row_image = MINIMAL", "binlog_format = STATEMENT"] {
        fleet.stores.sql(&format!("SET SESSION {logging}; {ADD_ONE}")).await;
        sells_one(&fleet[0]).await;
    }
    assert_eq!(adjustments(&fleet[0]).await, [1, 1, 1]);

    // The statement's look has been made, and nothing below may cause another: nor a namesake in another database.
    let look = proxy.hold_reply("READ UNCOMMITTED");
    Stores::shared().await.sql("CREATE TABLE sale_items (total INT)").await;
    fleet[0].restock("s", "item", 5).await;
    fleet.close("s").await;
    assert!(!look.is_sprung());
    let from_elsewhere = format!("UPDATE {}.sale_items SET total = total + 1", fleet.stores.database);
    fleet.stores.sql(&format!("USE mysql; SET SESSION binlog_format = STATEMENT; {from_elsewhere}")).await;
    look.sprung().await;
}

#[tokio::test]
async fn one_replica_follows_and_another_takes_over_with_the_edits_made_meanwhile() {
    // The first replica keeps the sale throughout, so no new keeper's comparison can find the edit.
    let mut fleet = Fleet::with(1, |settings| rarely_reconciling(settings).set("sync.binlog", "off")).await;
    sell_out(&fleet).await;
    fleet.add(|settings| settings.set("sync.binlog", "on")).await;
    await_log(&fleet[1], FOLLOWING).await;
    fleet.add(|settings| settings.set("sync.binlog", "on")).await;
    fleet.stores.sql(ADD_ONE).await;
    sells_one(&fleet[2]).await;
    assert!(!fleet[2].log().contains(FOLLOWING));

    fleet[1].process().kill();
    fleet.stores.sql(ADD_ONE).await;

    sells_one(&fleet[0]).await;
    await_log(&fleet[2], FOLLOWING).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn the_reader_resumes_after_a_silence_a_purged_log_and_a_restart_of_mysql() {
    let mut fleet =
        Fleet::on(Stores::private().await, 1, |settings| rarely_reconciling(settings).set("sync.binlog", "off")).await;
    sell_out(&fleet).await;
    let proxy = Proxy::to(fleet.stores.mysql.port()).await;
    let url = fleet.stores.mysql_url_via(&proxy);
    fleet.add(|settings| settings.set("sync.binlog", "on").set("mysql.url", url)).await;
    await_log(&fleet[1], FOLLOWING).await;

    assert_eq!(proxy.silence_matching("SHOW BINARY LOGS"), 1);
    fleet.stores.sql(ADD_ONE).await;
    sells_one(&fleet[0]).await;

    proxy.refuse();
    fleet.stores.sql(&format!("{ADD_ONE}; FLUSH BINARY LOGS")).await;
    eventually("the old log to be purged", async || {
        let files = fleet.stores.sql("SHOW BINARY LOGS").await;
        fleet.stores.sql(&format!("FLUSH BINARY LOGS; PURGE BINARY LOGS TO {}", files.last().unwrap()[0])).await;
        fleet.stores.sql("SHOW BINARY LOGS").await[0][0] == files.last().unwrap()[0]
    })
    .await;
    proxy.heal();
    sells_one(&fleet[0]).await;

    let streams = fleet[1].log().matches(FOLLOWING).count();
    fleet.stores.mysql.restart().await.unwrap();
    eventually("a new stream", async || fleet[1].log().matches(FOLLOWING).count() > streams).await;
    fleet[0].restock("s", "item", 1).await;
    fleet.close("s").await;
    fleet.stores.sql(ADD_ONE).await;
    sells_one(&fleet[0]).await;
}

#[tokio::test]
async fn auto_needs_no_privilege_while_on_reports_an_outage_until_it_is_granted() {
    let stores = Stores::shared().await;
    let (user, mut url) = (format!("plain_{}", stores.database), url::Url::parse(&stores.mysql_url()).unwrap());
    stores
        .sql(&format!("CREATE USER {user} IDENTIFIED BY 'secret'; GRANT ALL ON {}.* TO {user}", stores.database))
        .await;
    url.set_username(&user).and(url.set_password(Some("secret"))).unwrap();
    let mut fleet = Fleet::on(stores, 1, |settings| settings.set("mysql.url", url).set("sync.reconcile_ms", 100)).await;
    sell_out(&fleet).await;
    await_log(&fleet[0], UNREADABLE).await;
    fleet.stores.sql(ADD_ONE).await;
    sells_one(&fleet[0]).await;
    assert!(!fleet[0].log().contains("mysql_binlog"));

    fleet[0].process().stop().await.unwrap();
    fleet.stores.sql(&format!("GRANT REPLICATION CLIENT ON *.* TO {user}")).await;
    fleet.add(|settings| settings.set("sync.binlog", "on")).await;
    await_log(&fleet[1], UNREADABLE).await;
    let up = async || fleet[1].metric("doorbuster_store_up{store=\"mysql_binlog\"}").await;
    assert_eq!(up().await, 0.0);
    fleet.stores.sql(&format!("GRANT REPLICATION SLAVE ON *.* TO {user}")).await;
    eventually("the outage to end", async || up().await == 1.0).await;
    fleet.close("s").await;
}

#[tokio::test]
#[ignore = "slow: starts a MySQL of its own"]
async fn a_server_without_a_binlog_is_left_to_the_reconcile() {
    let options = MysqlOptions { config: vec!["skip-log-bin".into()], ..MysqlOptions::default() };
    let stores = Stores::on(Stores::shared_redis().await, Mysql::start_with(servers(), options).await.unwrap()).await;
    let fleet = Fleet::on(stores, 1, |settings| settings.set("sync.reconcile_ms", 100)).await;
    sell_out(&fleet).await;
    await_log(&fleet[0], UNREADABLE).await;
    fleet.stores.sql(ADD_ONE).await;
    sells_one(&fleet[0]).await;
    fleet.close("s").await;
}
