//! Unpaid orders expire, and each gives back its units and its buyer's allowance exactly once.

mod grace;

use doorbuster::model::Timestamp;
use futures_util::future::join_all;
use mysql_async::prelude::Queryable;

use crate::support::*;

#[tokio::test]
async fn an_unpaid_order_expires_and_its_unit_is_on_sale_everywhere() {
    let fleet = Fleet::with(2, |s| s.set("cache.refresh_ms", 600_000)).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(1)).await;
    let held = a.won("s", "ann").await;
    b.awaits_availability("s", "held").await;
    assert_eq!(b.buy("s", "bob").await["may_return"], true);
    a.edit("s", json!({"payment_window_s": 1})).await.expect(200);
    fleet.expire("s", &held).await;

    let order = b.wins_soon("s", "ann", "again").await;
    a.awaits_status("s", &order, "expired").await;

    let record = a.record("s", &order).await;
    assert!(instant(&record["history"][1]["timestamp"]) >= instant(&record["expires_at"]), "expired early: {record}");
    a.awaits_availability("s", "available").await;
    b.awaits_availability("s", "available").await;
    a.edit("s", json!({"payment_window_s": 600})).await.expect(200);
    fleet.close("s").await;
}

#[tokio::test]
async fn a_paid_order_keeps_its_unit_past_its_deadline() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(2)).await;
    let (paid, unpaid) = (api.won("s", "ann").await, api.won("s", "bob").await);
    api.pay("s", &paid, "p").await.expect(200);

    fleet.set_deadline("s", &paid, Timestamp::now() - Duration::from_secs(60)).await;
    fleet.expire("s", &unpaid).await;

    assert_eq!(api.record("s", &paid).await["status"], "paid");
    api.awaits_stock("s", [2, 1, 0, 1]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn cancelling_on_two_replicas_as_orders_expire_returns_each_unit_once() {
    let fleet = Fleet::start(2).await;
    fleet.open_sale("s", sale(40)).await;
    let buyers: Vec<_> = (0..40).map(|n| format!("buyer-{n}")).collect();
    let orders = join_all(buyers.iter().map(|buyer| fleet[0].won("s", buyer))).await;
    let deadline = Timestamp::now() + Duration::from_millis(200);
    fleet.stores.sql(&format!("UPDATE orders SET expires_at_ms = {}", deadline.ms())).await;

    let cancellations = (0..80).map(async |n| {
        sleep_until(deadline + Duration::from_millis(10 * (n / 2) as u64)).await;
        answered(|| fleet[n % 2].cancel("s", &buyers[n / 2], &orders[n / 2])).await.expect(200);
    });
    join_all(cancellations).await;

    let api = &fleet[0];
    api.awaits_stock("s", [40, 40, 0, 0]).await;
    let ends = api.events_of_type("s", "order.cancelled").await + api.events_of_type("s", "order.expired").await;
    assert_eq!(ends, 40);
    api.wins_soon("s", "buyer-0", "second").await;
    api.purchase("s", "buyer-0", "third", cart(&[("item", 1)])).await.refused(409, "limit_reached");
    fleet.close("s").await;
}

#[tokio::test]
async fn a_cancellation_reaches_redis_though_its_replica_dies_after_the_commit() {
    let mut fleet = Fleet::start(1).await;
    let proxy = Proxy::to(fleet.stores.mysql.port()).await;
    let url = fleet.stores.mysql_url_via(&proxy);
    fleet.add(|s| s.role("api").set("mysql.url", &url)).await;
    let (survivor, victim) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(1)).await;
    let order = survivor.won("s", "ann").await;

    let commit = proxy.hold_reply(COMMIT);
    let cancel = victim.post(&format!("/v1/sales/s/orders/{order}/cancel")).buyer("ann").try_send();
    let (_unanswered, ()) = tokio::join!(cancel, async {
        commit.sprung().await;
        survivor.awaits_status("s", &order, "cancelled").await;
        victim.process().kill();
    });

    survivor.wins_soon("s", "ann", "again").await;
    survivor.awaits_stock("s", [1, 0, 1, 0]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn orders_that_fall_due_while_no_replica_runs_expire_at_the_next_start() {
    let mut fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(20)).await;
    fleet.winners("s", 0..20).await;
    fleet[0].awaits_stock("s", [20, 0, 20, 0]).await;
    fleet[0].process().kill();
    fleet.stores.sql(&format!("UPDATE orders SET expires_at_ms = {}", Timestamp::now().ms())).await;

    fleet.add(|s| s).await;

    fleet[1].awaits_stock("s", [20, 20, 0, 0]).await;
    assert_eq!(fleet[1].events_of_type("s", "order.expired").await, 20);
    fleet.close("s").await;
}

#[tokio::test]
async fn one_locked_order_does_not_keep_the_other_99_from_expiring() {
    let mut fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(100)).await;
    let locked = fleet[0].won("s", "ann").await;
    fleet.winners("s", 0..99).await;
    fleet[0].awaits_stock("s", [100, 0, 100, 0]).await;
    fleet[0].process().stop().await.unwrap();
    fleet.stores.sql(&format!("UPDATE orders SET expires_at_ms = {}", Timestamp::now().ms())).await;
    let mut outsider = fleet.stores.connection().await;
    outsider.query_drop("START TRANSACTION").await.unwrap();
    outsider.query_drop(format!("SELECT status FROM orders WHERE {} FOR UPDATE", row_of("s", &locked))).await.unwrap();

    fleet.add(|s| s).await;

    fleet[1].awaits_stock("s", [100, 99, 1, 0]).await;
    outsider.query_drop("ROLLBACK").await.unwrap();
    fleet[1].awaits_status("s", &locked, "expired").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn a_payment_that_a_mysql_outage_turned_away_gets_time_to_come_again() {
    let stores = Stores::shared().await;
    let proxy = Proxy::to(stores.mysql.port()).await;
    let url = stores.mysql_url_via(&proxy);
    let fleet = Fleet::on(stores, 1, |s| s.set("mysql.url", url)).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(2)).await;
    let (paid, abandoned) = (api.won("s", "ann").await, api.won("s", "bob").await);

    proxy.refuse();
    api.pay("s", &paid, "p").await.refused(503, "unavailable");
    let deadline = Timestamp::now() + Duration::from_secs(2);
    fleet.stores.sql(&format!("UPDATE orders SET expires_at_ms = {}", deadline.ms())).await;
    sleep_until(deadline).await;
    proxy.heal();

    let log_line = || fleet[0].log().lines().find(|line| line.contains("holding expiry back")).map(String::from);
    let held: Value = serde_json::from_str(&eventually_some("a grace", async || log_line()).await).unwrap();
    assert_eq!(answered(|| api.pay("s", &paid, "p")).await["outcome"], "applied");
    api.awaits_status("s", &abandoned, "expired").await;
    let expired_at = instant(&api.record("s", &abandoned).await["history"][1]["timestamp"]);
    let grace = Duration::from_millis(held["grace_ms"].as_u64().unwrap());
    assert!(!grace.is_zero() && expired_at >= deadline + grace, "{held}, and expired at {expired_at}");
    fleet.close("s").await;
}

#[tokio::test]
async fn extending_moves_unpaid_deadlines_later_and_never_earlier() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", merged(sale(3), json!({"payment_window_s": 600}))).await;
    let (far, near, paid) = (api.won("s", "ann").await, api.won("s", "bob").await, api.won("s", "cat").await);
    api.pay("s", &paid, "p").await.expect(200);
    let extend =
        |path: &str, to: &str| api.admin_post(&format!("/sales/s{path}/extend")).json(json!({"expires_at": to}));
    let (in_an_hour, tomorrow) = (in_seconds(3600), in_seconds(86_400));

    for to in [&tomorrow, &tomorrow, &in_an_hour] {
        assert_eq!(extend(&format!("/orders/{far}"), to).await.expect(200)["expires_at"], tomorrow);
    }
    extend(&format!("/orders/{paid}"), &tomorrow).await.refused(409, "wrong_status");
    extend("", &in_an_hour).await.expect(200);
    extend("", &in_an_hour).await.expect(200);

    assert_eq!(api.record("s", &far).await["expires_at"], tomorrow);
    assert_eq!(api.record("s", &near).await["expires_at"], in_an_hour);
    assert_eq!(api.events_of_type("s", "order.extended").await, 2);
    fleet.close("s").await;
}
