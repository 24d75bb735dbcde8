//! After an outage, every worker suspends expiry so that rejected payment notifications can be retried.

use doorbuster::model::Timestamp;

use crate::support::*;

const SUSPENDED_MESSAGE: &str = "holding expiry back";

/// One replica that reaches MySQL through the proxy, and an unpaid order.
async fn start_behind_proxy(role: &str) -> (Fleet, Proxy, String) {
    let stores = Stores::shared().await;
    let proxy = Proxy::to(stores.mysql.port()).await;
    let url = stores.mysql_url_via(&proxy);
    let mut fleet = Fleet::on(stores, 0, |settings| settings).await;
    fleet.add(|settings| settings.role(role).set("mysql.url", url)).await;
    if role == "api" {
        fleet.add(|settings| settings.role("worker")).await;
    }
    fleet.open_sale("s", sale(1)).await;
    let order = fleet[0].won("s", "ann").await;
    (fleet, proxy, order)
}

/// Kills the only replica, and moves its last heartbeat and the order's deadline into the past.
async fn simulate_downtime(fleet: &Fleet, duration: Duration) {
    fleet[0].process().kill();
    let connections = "SELECT COUNT(*) FROM information_schema.processlist \
                       WHERE db = DATABASE() AND id <> CONNECTION_ID() AND info LIKE 'UPDATE expiry_grace%'";
    eventually("the last heartbeat to end", async || fleet.stores.count(connections).await == 0).await;
    let started_at_ms = (Timestamp::now() - duration).ms();
    fleet.stores.sql(&format!("UPDATE expiry_grace SET heartbeat_at_ms = {started_at_ms}")).await;
    fleet.stores.sql(&format!("UPDATE orders SET expires_at_ms = {}", started_at_ms + 1)).await;
}

async fn get_grace_ms(fleet: &Fleet) -> i64 {
    fleet.stores.count("SELECT ends_at_ms - heartbeat_at_ms FROM expiry_grace").await
}

async fn wait_for_grace_request(fleet: &Fleet, min_grace: Duration) {
    let redis = fleet.stores.redis_handle();
    let is_requested = async || redis.get_requested_expiry_grace().await.is_ok_and(|grace| grace >= min_grace);
    eventually("the replica to report its outage", is_requested).await;
}

async fn assert_paid_without_expiry(node: &Node, order: &str) {
    assert_eq!(answered(|| node.pay("s", order, "payment")).await.expect(200)["outcome"], "applied");
    assert_eq!(node.events_of_type("s", "order.expired").await, 0);
}

#[tokio::test]
async fn grace_follows_downtime_of_all_replicas() {
    let (mut fleet, _proxy, order) = start_behind_proxy("all").await;
    simulate_downtime(&fleet, Duration::from_secs(100)).await;

    fleet.add(|settings| settings).await.logs(SUSPENDED_MESSAGE).await;

    assert!((50_000..200_000).contains(&get_grace_ms(&fleet).await));
    assert_paid_without_expiry(&fleet[1], &order).await;
}

#[tokio::test]
async fn grace_is_capped_at_five_minutes() {
    let (mut fleet, _proxy, _) = start_behind_proxy("all").await;
    simulate_downtime(&fleet, Duration::from_secs(86_400)).await;

    fleet.add(|settings| settings).await.logs(SUSPENDED_MESSAGE).await;

    assert!((240_000..=300_000).contains(&get_grace_ms(&fleet).await));
}

#[tokio::test]
async fn worker_added_during_grace_observes_it() {
    let (mut fleet, _proxy, order) = start_behind_proxy("all").await;
    simulate_downtime(&fleet, Duration::from_secs(100)).await;
    fleet.add(|settings| settings.role("api")).await;
    eventually("the grace period to start", async || get_grace_ms(&fleet).await > 50_000).await;

    fleet.add(|settings| settings.role("worker")).await.logs(SUSPENDED_MESSAGE).await;

    assert_paid_without_expiry(&fleet[1], &order).await;
}

#[tokio::test]
async fn no_grace_without_unpaid_orders() {
    let (mut fleet, _proxy, order) = start_behind_proxy("all").await;
    fleet[0].pay("s", &order, "payment").await.expect(200);
    simulate_downtime(&fleet, Duration::from_secs(100)).await;
    let restarted_at_ms = Timestamp::now().ms();

    fleet.add(|settings| settings).await;

    let heartbeat = "SELECT heartbeat_at_ms FROM expiry_grace";
    eventually("a heartbeat", async || fleet.stores.count(heartbeat).await >= restarted_at_ms).await;
    assert!(get_grace_ms(&fleet).await < 50_000);
}

#[tokio::test]
async fn grace_survives_restart_during_outage() {
    let (fleet, proxy, order) = start_behind_proxy("all").await;
    proxy.refuse();
    fleet[0].pay("s", &order, "payment").await.refused(503, "unavailable");
    fleet.set_deadline("s", &order, Timestamp::now()).await;
    wait_for_grace_request(&fleet, Duration::from_secs(5)).await;
    fleet[0].process().kill();
    // Leaves the gap in the heartbeat as the only record of the outage.
    fleet.stores.redis(&["DEL", &format!("{}:lock:expiry_grace", fleet.stores.prefix)]).await;
    proxy.heal();

    fleet[0].restart().await;

    fleet[0].logs(SUSPENDED_MESSAGE).await;
    assert_paid_without_expiry(&fleet[0], &order).await;
}

#[tokio::test]
async fn outage_of_api_replica_suspends_worker() {
    let (fleet, proxy, order) = start_behind_proxy("api").await;
    proxy.refuse();
    fleet[0].pay("s", &order, "payment").await.refused(503, "unavailable");
    wait_for_grace_request(&fleet, Duration::from_secs(4)).await;

    fleet.set_deadline("s", &order, Timestamp::now()).await;

    fleet[1].logs(SUSPENDED_MESSAGE).await;
    proxy.heal();
    assert_paid_without_expiry(&fleet[0], &order).await;
}

#[tokio::test]
async fn api_replica_records_its_outage_on_recovery() {
    let (fleet, proxy, _) = start_behind_proxy("api").await;
    proxy.silence();
    wait_for_grace_request(&fleet, Duration::from_secs(4)).await;
    let recovered_at_ms = Timestamp::now().ms();

    proxy.heal();

    let grace_end = "SELECT ends_at_ms FROM expiry_grace";
    eventually("the grace period", async || fleet.stores.count(grace_end).await >= recovered_at_ms + 4000).await;
}
