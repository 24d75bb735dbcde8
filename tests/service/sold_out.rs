//! The sold-out cache: it spares Redis, never refuses a winner, and never outlives a return of stock.
//!
//! Where `cache.refresh_ms` is ten minutes, only a message can have changed a flag.

use crate::support::*;

const RARELY: u32 = 600_000;

async fn script_calls(stores: &Stores) -> u64 {
    let info = stores.redis(&["INFO", "commandstats"]).await;
    let scripts = info.as_str().unwrap().lines().filter(|line| line.starts_with("cmdstat_eval"));
    scripts.map(|line| line.split(['=', ',']).nth(1).unwrap().parse::<u64>().unwrap()).sum()
}

#[tokio::test]
async fn every_replica_learns_of_a_sell_out_and_a_restock_from_the_message_alone() {
    let fleet = Fleet::with(3, |s| s.set("cache.refresh_ms", RARELY)).await;
    fleet.open_sale("s", sale(1)).await;

    for round in 0..3 {
        fleet[round].wins_soon("s", &format!("buyer-{round}"), "key").await;
        for replica in 0..3 {
            fleet[replica].awaits_availability("s", "held").await;
        }
        fleet[0].restock("s", "item", 1).await.expect(200);
        for replica in 0..3 {
            fleet[replica].awaits_availability("s", "available").await;
        }
    }
    fleet.close("s").await;
}

#[tokio::test]
async fn a_sold_out_answer_costs_no_redis_call() {
    let mut fleet = Fleet::on(Stores::private_redis().await, 1, |s| s).await;
    fleet.open_sale("s", sale(1)).await;
    fleet[0].won("s", "ann").await;
    fleet.add(|s| s.role("api").set("cache.refresh_ms", RARELY)).await;
    fleet[0].process().stop().await.unwrap();
    let api = &fleet[1];
    api.awaits_availability("s", "held").await;

    let before = script_calls(&fleet.stores).await;
    for n in 0..300 {
        api.buy("s", &format!("late-{n}")).await.refused(409, "sold_out");
        api.buy(&format!("unknown-{n}"), "bob").await.refused(404, "sale_not_found");
    }
    let calls = script_calls(&fleet.stores).await - before;

    assert!(calls < 100, "600 refusals made {calls} script calls");
    assert!(api.metric("doorbuster_cache_hits_total").await >= 300.0);
}

#[tokio::test]
async fn asking_for_more_than_is_left_sets_no_flag() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", merged(sale(2), json!({"limit_per_buyer": 5}))).await;

    api.purchase("s", "ann", "key", cart(&[("item", 3)])).await.refused(409, "not_enough_stock");

    assert_eq!(api.get("/v1/sales/s").await["items"][0]["availability"], "available");
    api.won("s", "bob").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn the_last_winner_is_not_refused_by_a_replica_that_has_the_flag() {
    let mut fleet = Fleet::start(2).await;
    fleet.open_sale("s", sale(1)).await;
    let order = fleet[0].won("s", "ann").await;
    fleet.add(|s| s).await;

    for replica in 1..3 {
        fleet[replica].awaits_availability("s", "held").await;
        fleet[replica].buy("s", "bob").await.refused(409, "sold_out");
        assert_eq!(fleet[replica].buy("s", "ann").await.expect(200).id(), order);
    }
    fleet.close("s").await;
}

#[tokio::test]
async fn a_sold_out_reply_that_arrives_after_a_restock_leaves_no_flag() {
    let mut fleet = Fleet::with(1, |s| s.set("cache.refresh_ms", RARELY)).await;
    let proxy = Proxy::to(fleet.stores.redis.port()).await;
    fleet.add(|s| s.role("api").set("redis.url", proxy.redis_url()).set("cache.refresh_ms", RARELY)).await;
    let (b, a) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", merged(sale(1), json!({"limit_per_buyer": 2}))).await;
    b.won("s", "ann").await;
    a.awaits_availability("s", "held").await;

    // Ann has an order, so her second request goes to Redis, which has nothing left.
    let held = proxy.hold_reply(b"the-slow-key");
    let (slow, ()) = tokio::join!(a.purchase("s", "ann", "the-slow-key", cart(&[("item", 1)])).into_future(), async {
        held.sprung().await;
        b.restock("s", "item", 1).await.expect(200);
        b.awaits_availability("s", "available").await;
        held.release();
    });

    assert!(["sold_out", "unavailable"].contains(&slow.code()), "{}", slow.text);
    a.wins_soon("s", "bob", "key").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn a_replica_whose_subscriber_is_cut_or_deaf_sells_a_restock_and_hears_again() {
    let mut fleet = Fleet::start(1).await;
    let proxy = Proxy::to(fleet.stores.redis.port()).await;
    fleet.add(|s| s.role("api").set("redis.url", proxy.redis_url())).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(0)).await;
    let heard = async || b.metric("doorbuster_cache_invalidations_total").await;

    for (buyer, silent) in [("ann", false), ("bob", true)] {
        eventually("the flag", async || b.buy("s", "other").await.code() == "sold_out").await;
        let subscribers = if silent { proxy.silence_matching(b"SUBSCRIBE") } else { proxy.cut_matching(b"SUBSCRIBE") };
        assert!(subscribers > 0);
        a.restock("s", "item", 1).await.expect(200);
        b.wins_soon("s", buyer, "key").await;

        let before = heard().await;
        eventually("a message to be heard", async || {
            fleet.stores.redis(&["PUBLISH", &fleet.stores.channel, "s/item"]).await;
            heard().await > before
        })
        .await;
    }
    fleet.close("s").await;
}

#[tokio::test]
async fn invalidation_still_works_after_a_flood_of_messages() {
    let fleet = Fleet::on(Stores::private_redis().await, 2, |s| s.set("cache.refresh_ms", RARELY)).await;
    fleet.open_sale("s", sale(0)).await;
    fleet[1].awaits_availability("s", "sold_out").await;

    let flood = "for n = 1, 10000 do redis.call('PUBLISH', ARGV[1], n % 2 == 0 and 's/item' or 'junk ' .. n) end";
    fleet.stores.redis(&["EVAL", flood, "0", &fleet.stores.channel]).await;

    sells_restocks(&fleet).await;
}

#[tokio::test]
async fn invalidation_still_works_after_three_restarts_of_redis() {
    let fleet = Fleet::on(Stores::private_redis().await, 2, |s| s.set("cache.refresh_ms", RARELY)).await;
    fleet.open_sale("s", sale(0)).await;

    for _ in 0..3 {
        fleet.stores.redis.restart().await.unwrap();
        eventually("the sale to be back", async || fleet[1].buy("s", "ann").await.code() == "sold_out").await;
    }

    sells_restocks(&fleet).await;
}

/// Twice, since the first restock could be found by the fresh look that follows a disturbance.
async fn sells_restocks(fleet: &Fleet) {
    for buyer in ["ann", "bob"] {
        fleet[0].restock("s", "item", 1).await.expect(200);
        fleet[1].wins_soon("s", buyer, "key").await;
        fleet[1].awaits_availability("s", "held").await;
    }
    fleet.close("s").await;
}
