//! Redis loses or garbles a sale, or its keeper goes away: the fleet notices and repairs it with no operator.

use crate::support::*;

/// The sale has been rebuilt since it had this epoch, and has each winner's order on each replica.
async fn assert_repaired(fleet: &Fleet, epoch: i64, winners: &[Reply]) {
    eventually("a rebuild", async || fleet.stores.epoch("s").await > epoch).await;
    fleet.audited("s").await;
    for (node, winner) in fleet.sellers().into_iter().cycle().zip(winners) {
        let buyer = winner["buyer"].as_str().unwrap();
        assert_eq!(node.buy_patiently("s", buyer).await.expect(200).id(), winner.id());
        node.purchase("s", buyer, "other", cart(&[("item", 1)])).await.refused(409, "limit_reached");
    }
}

async fn rows(fleet: &Fleet, status: &str) -> i64 {
    fleet.stores.count(&format!("SELECT COUNT(*) FROM orders WHERE status = '{status}'")).await
}

#[tokio::test]
async fn an_empty_redis_gives_503_until_it_is_rebuilt_with_the_stock_that_is_left() {
    let mut fleet = Fleet::on(Stores::private_redis().await, 1, |settings| settings.role("api")).await;
    fleet.add(|settings| settings.role("worker")).await;
    fleet.open_sale("s", sale(10)).await;
    let (winners, epoch) = (fleet.winners("s", 0..6).await, fleet.stores.epoch("s").await);
    fleet[0].pay("s", &winners[0].id(), "paid").await.expect(200);

    fleet[1].process().kill();
    fleet.stores.redis.restart_empty().await.unwrap();
    for buyer in ["buyer-0", "newcomer"] {
        fleet[0].buy("s", buyer).await.refused(503, "unavailable");
    }
    fleet[1].restart().await;

    assert_repaired(&fleet, epoch, &winners).await;
    let stock = fleet[0].stock("s").await;
    assert_eq!([&stock["available"], &stock["unpaid"], &stock["paid"]], [4, 5, 1]);
    fleet.close("s").await;
}

#[tokio::test]
async fn a_redis_restored_from_an_older_snapshot_sells_nothing_twice() {
    let fleet = Fleet::on(Stores::private_redis().await, 2, rarely_reconciling).await;
    fleet.open_sale("s", sale(20)).await;
    let mut winners = fleet.winners("s", 0..5).await;
    let snapshot = fleet.stores.redis.snapshot().await.unwrap();
    winners.extend(fleet.winners("s", 5..15).await);
    let (cancelled, epoch) = (winners.remove(0), fleet.stores.epoch("s").await);
    fleet[0].cancel("s", "buyer-0", &cancelled.id()).await.expect(200);

    fleet.stores.redis.restart_from(&snapshot).await.unwrap();
    let rush = fleet.crowd("s", 15..45).await;

    assert!(rush.iter().filter(|reply| reply.status == 201).count() <= 6);
    assert_repaired(&fleet, epoch, &winners).await;
    fleet.close("s").await;
    assert_eq!(rows(&fleet, "unpaid").await, 20);
}

#[tokio::test]
async fn each_missing_key_leads_to_a_rebuild_and_never_to_sold_out() {
    let fleet = Fleet::with(1, rarely_reconciling).await;
    fleet.open_sale("s", sale(10)).await;
    let mut winners = fleet.winners("s", 0..2).await;
    for name in ["state", "buyers", "winners", "queue", "item:item"] {
        let epoch = fleet.stores.epoch("s").await;
        assert_eq!(fleet.stores.redis(&["DEL", &fleet.stores.key("s", name)]).await, 1);
        winners.push(fleet[0].buy_patiently("s", name).await.expect(201));
        assert_repaired(&fleet, epoch, &winners).await;
    }
    fleet.close("s").await;
}

#[tokio::test]
async fn each_wrong_count_is_found_and_mended() {
    let fleet = Fleet::with(1, |settings| settings.set("sync.reconcile_ms", 100)).await;
    fleet.open_sale("s", sale(5)).await;
    let winners = fleet.winners("s", 0..2).await;
    for (field, by) in [("ordered", "3"), ("ordered", "-1"), ("total", "1"), ("paid", "1")] {
        let epoch = fleet.stores.epoch("s").await;
        fleet.stores.redis(&["HINCRBY", &fleet.stores.key("s", "item:item"), field, by]).await;
        assert_repaired(&fleet, epoch, &winners).await;
    }
    assert_eq!(fleet[0].rebuilds("wrong_count").await, 4.0);
    fleet.close("s").await;
}

#[tokio::test]
async fn an_unreadable_entry_costs_only_its_own_orders() {
    // Writes the queue anew, with the second entry spoilt in one field.
    const SPOIL: &str = "local entries = redis.call('XRANGE', KEYS[1], '-', '+') redis.call('DEL', KEYS[1]) \
        for n, entry in ipairs(entries) do \
          for at = 1, #entry[2], 2 do if n == 2 and entry[2][at] == ARGV[1] then entry[2][at + 1] = ARGV[2] end end \
          redis.call('XADD', KEYS[1], entry[1], unpack(entry[2])) \
        end";
    let mut fleet = Fleet::with(1, |settings| settings.role("api")).await;
    for sale_id in ["v1", "units"] {
        fleet.open_sale(sale_id, sale(4)).await;
        for buyer in ["first", "second", "third"] {
            fleet[0].buy(sale_id, buyer).respond_async().await.expect(202);
        }
        fleet.stores.redis(&["EVAL", SPOIL, "1", &fleet.stores.key(sale_id, "queue"), sale_id, "-7.5"]).await;
    }
    fleet.add(|settings| settings.role("worker")).await;

    for (sale_id, second) in [("v1", 201), ("units", 200)] {
        fleet.audited(sale_id).await;
        for (buyer, status) in [("first", 200), ("third", 200), ("second", second)] {
            fleet[0].buy_patiently(sale_id, buyer).await.expect(status);
        }
        fleet.close(sale_id).await;
    }
    assert!(fleet[1].rebuilds("unreadable_entry").await >= 1.0);
}

#[tokio::test]
async fn a_redis_rewound_past_the_oldest_change_that_mysql_keeps_is_rebuilt() {
    let fleet = Fleet::with(1, |settings| settings.set("sync.reconcile_ms", 50)).await;
    fleet.open_sale("s", sale(1)).await;
    let backup = fleet.stores.back_up("s").await;
    eventually("the first change to be forgotten", async || {
        fleet[0].restock("s", "item", 1).await;
        fleet.stores.count("SELECT MIN(number) FROM changes").await > 1
    })
    .await;
    let epoch = fleet.stores.epoch("s").await;

    backup.restore().await;

    assert_repaired(&fleet, epoch, &[]).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn replicas_killed_again_and_again_in_a_rush_lose_and_repeat_nothing() {
    let fleet = Fleet::start(3).await;
    fleet.open_sale("s", sale(60)).await;
    let rush = futures_util::future::join_all((0..90).map(async |n| {
        tokio::time::sleep(Duration::from_millis(20) * n).await;
        let mut nodes = fleet.nodes.iter().cycle().skip(n as usize);
        eventually_some("a final answer", async || {
            let reply = nodes.next()?.buy("s", &format!("buyer-{n}")).try_send().await;
            reply.ok().filter(|reply| !matches!(reply.status, 202 | 503))
        })
        .await
    }));
    let kills = async {
        for round in 0..6 {
            let sold = async || fleet.stores.count("SELECT COUNT(*) FROM orders").await >= round * 10;
            eventually("more orders", sold).await;
            fleet[round as usize % 3].restart().await;
        }
    };
    let (replies, ()) = tokio::join!(rush, kills);

    let winners: Vec<_> = replies.into_iter().filter(|reply| reply.code() != "sold_out").collect();
    assert_eq!((winners.len(), rows(&fleet, "unpaid").await, rows(&fleet, "failed").await), (60, 60, 0));
    for (winner, node) in winners.iter().zip(fleet.nodes.iter().cycle()) {
        assert_eq!(node.buy_patiently("s", winner["buyer"].as_str().unwrap()).await.expect(200).id(), winner.id());
    }
    fleet.close("s").await;
}

#[tokio::test]
async fn a_keeper_stopped_in_a_transaction_is_replaced_and_does_no_harm_when_it_goes_on() {
    let mut fleet = Fleet::with(1, |settings| rarely_reconciling(settings).role("api")).await;
    let proxy = Proxy::to(fleet.stores.mysql.port()).await;
    let url = fleet.stores.mysql_url_via(&proxy);
    fleet.add(|settings| settings.role("worker").set("mysql.url", url)).await;
    fleet.open_sale("s", sale(8)).await;
    let mut winners = fleet.winners("s", 0..2).await;

    // It stops while it holds both its own lock in Redis and the sale's row in MySQL.
    let locked = proxy.hold_reply("FOR UPDATE");
    fleet[0].buy("s", "caught").respond_async().await.expect(202);
    locked.sprung().await;
    fleet[1].process().freeze();
    locked.release();
    fleet.add(|settings| settings.role("worker")).await;
    winners.push(fleet[0].buy_patiently("s", "caught").await.expect(200));
    winners.extend(fleet.winners("s", 2..5).await);
    fleet[1].process().thaw();

    let kept = async |node: usize| fleet[node].metric("doorbuster_sales_kept").await;
    eventually("one keeper", async || kept(1).await + kept(2).await == 1.0).await;
    assert_repaired(&fleet, 0, &winners).await;
    fleet.close("s").await;
    assert_eq!((rows(&fleet, "unpaid").await, rows(&fleet, "failed").await), (8, 0));
}

#[tokio::test]
async fn a_keeper_that_alone_cannot_reach_mysql_is_replaced() {
    let mut fleet = Fleet::with(1, |settings| settings.role("api")).await;
    let proxy = Proxy::to(fleet.stores.mysql.port()).await;
    let url = fleet.stores.mysql_url_via(&proxy);
    fleet.add(|settings| settings.role("worker").set("mysql.url", url)).await;
    fleet.open_sale("s", sale(3)).await;
    fleet[0].buy("s", "before").await.expect(201);
    fleet.add(|settings| settings.role("worker")).await;

    proxy.refuse();
    fleet[0].buy("s", "meanwhile").await.expect(201);
    proxy.heal();

    eventually("the old keeper to stand down", async || fleet[1].metric("doorbuster_sales_kept").await == 0.0).await;
    fleet.close("s").await;
}
