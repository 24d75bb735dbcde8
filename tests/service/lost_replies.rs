//! A store does its work and the reply is lost. The work has one effect, however often it is then repeated.

use crate::support::*;

/// One replica that reaches Redis through the first proxy and MySQL through the second.
async fn behind_proxies() -> (Fleet, Proxy, Proxy) {
    let stores = Stores::shared().await;
    let (redis, mysql) = (Proxy::to(stores.redis.port()).await, Proxy::to(stores.mysql.port()).await);
    let urls = (redis.redis_url(), stores.mysql_url_via(&mysql));
    let fleet = Fleet::on(stores, 1, |s| s.set("redis.url", &urls.0).set("mysql.url", &urls.1)).await;
    fleet.open_sale("s", merged(sale(5), json!({"limit_per_buyer": 5}))).await;
    (fleet, redis, mysql)
}

/// MySQL answers each statement in front of the commit, and would roll back if the connection closed at the first answer.
async fn losing_its_commit<T>(fleet: &Fleet, mysql: &Proxy, change: impl Future<Output = T>) -> T {
    let sequence = async || fleet.stores.count("SELECT last_sequence FROM sale_states").await;
    let (before, reply) = (sequence().await, mysql.hold_reply(COMMIT));
    let lose = async {
        reply.sprung().await;
        eventually("the commit", async || sequence().await > before).await;
        mysql.cut();
    };
    tokio::join!(change, lose).0
}

#[tokio::test]
async fn a_reservation_and_a_change_each_count_once() {
    let (fleet, redis, _mysql) = behind_proxies().await;
    let api = &fleet[0];
    api.won("s", "ann").await;

    let reserve = redis.lose_reply(b"unlucky-buyer");
    let order = api.won("s", "unlucky-buyer").await;
    reserve.sprung().await;
    api.awaits_stock("s", [5, 3, 2, 0]).await;

    let apply = redis.lose_reply(b"\"dead\"");
    answered(|| api.cancel("s", "unlucky-buyer", &order)).await.expect(200);
    apply.sprung().await;
    api.awaits_stock("s", [5, 4, 1, 0]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn a_keeper_that_does_not_learn_of_its_lock_still_keeps_the_sale() {
    let (fleet, redis, _mysql) = behind_proxies().await;

    let lock = redis.lose_reply(b"{second}:keeper");
    fleet.open_sale("second", sale(5)).await;
    lock.sprung().await;

    fleet[0].won("second", "ann").await;
    fleet.close("second").await;
}

#[tokio::test]
async fn an_order_a_payment_and_an_adjustment_each_commit_once() {
    let (fleet, _redis, mysql) = behind_proxies().await;
    let api = &fleet[0];

    let order = losing_its_commit(&fleet, &mysql, api.won("s", "ann")).await;

    let payment = answered(|| api.pay("s", &order, "p"));
    assert_eq!(losing_its_commit(&fleet, &mysql, payment).await["outcome"], "applied");

    let adjustment = answered(|| api.admin_post("/sales/s/items/item/adjustments").key("k").json(json!({"delta": 2})));
    assert_eq!(losing_its_commit(&fleet, &mysql, adjustment).await["total"], 7);

    api.awaits_stock("s", [7, 6, 0, 1]).await;
    assert_eq!(column(&api.feed("s").await, "type"), ["sale.updated", "order.created", "order.paid", "stock.adjusted"]);
    fleet.close("s").await;
}
