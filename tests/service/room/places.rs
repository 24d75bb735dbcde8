//! Joining, the draw, and what keeps a place.

use futures_util::future::join_all;

use super::*;

fn held_at_the_door() -> Value {
    with_room(5, json!({"admit_per_s": 0}))
}

fn sorted(mut places: Vec<u64>) -> Vec<u64> {
    places.sort_unstable();
    places
}

#[tokio::test]
async fn those_who_came_early_are_shuffled_and_later_ones_line_up_behind() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", merged(held_at_the_door(), json!({"starts_at": LATER}))).await;
    let early = crowd(&fleet, "item", 200).await;
    let before = early[0].poll(b).await.expect(200);
    assert_eq!((&before["state"], &before["ahead"]), (&json!("waiting"), &Value::Null));
    assert_eq!(before.header("cache-control"), "no-store");

    a.put_sale("s", held_at_the_door()).await.expect(200);
    let drawn = places(a, &early).await;
    assert_eq!(places(b, &early).await, drawn);
    assert_eq!(sorted(drawn.clone()), Vec::from_iter(0..200));
    // Of the first hundred to come, a fair draw puts 50 in the front half, give or take 3.5.
    let in_front = drawn[..100].iter().filter(|&&ahead| ahead < 100).count();
    assert!((28..=72).contains(&in_front), "{in_front}");

    for (n, node) in [a, b, a].into_iter().enumerate() {
        assert_eq!(join(node, &format!("late-{n}"), "item").await["ahead"], 200 + n);
    }
    fleet.audited("s").await;
}

#[tokio::test]
async fn joining_again_gives_no_second_chance_and_a_ticket_serves_only_its_buyer() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    let two_sizes = merged(held_at_the_door(), items(&[("item", 5), ("other", 5)]));
    fleet.open_sale("s", two_sizes.clone()).await;
    fleet.open_sale("t", two_sizes).await;
    fleet.open_sale("open", sale(1)).await;

    let joins = (0..40).map(|n| join(&fleet[n % 2], "ann", ["item", "other"][n / 2 % 2]).into_future());
    let replies = join_all(joins).await;
    assert!(replies.iter().all(|reply| reply.status == 200 && reply.body == replies[0].body), "{replies:?}");
    let lines = a.admin_get("/sales/s/room").await["lines"].clone();
    assert_eq!(lines[0]["joined"].as_u64().unwrap() + lines[1]["joined"].as_u64().unwrap(), 1);

    let bob = Person::join(a, "bob", "item").await;
    bob.poll(b).await.expect(200);
    bob.poll(b).buyer("ann").await.refused(400, "invalid_request");
    bob.poll(b).bearer("nonsense").await.refused(401, "unauthenticated");
    b.get(&format!("/v1/sales/t/room?ticket={}", bob.ticket)).buyer("bob").await.refused(400, "invalid_request");
    for at in 0..bob.ticket.len() {
        let mut forged = bob.clone();
        forged.ticket.replace_range(at..=at, if &bob.ticket[at..=at] == "A" { "B" } else { "A" });
        forged.poll(b).await.refused(400, "invalid_request");
    }
    b.buy("s", "bob").header("purchase-pass", &bob.ticket).await.refused(403, "pass_required");

    b.get("/v1/sales/s/room").buyer("bob").await.refused(400, "invalid_request");
    join(a, "cat", "none").await.refused(404, "item_not_found");
    join(a, "cat", "item").json(json!({})).await.refused(400, "invalid_request");
    let elsewhere = |sale: &str| a.post(&format!("/v1/sales/{sale}/room")).buyer("cat").json(json!({"item": "item"}));
    elsewhere("none").await.refused(404, "sale_not_found");
    elsewhere("open").await.refused(400, "invalid_request");

    a.admin_delete("/sales/s").await.expect(204);
    a.admin_delete("/sales/t").await.expect(204);
    assert_eq!(fleet.stores.count("SELECT (SELECT COUNT(*) FROM rooms) + (SELECT COUNT(*) FROM room_log)").await, 0);
}

#[tokio::test]
async fn places_and_passes_survive_the_loss_of_redis_and_of_every_replica() {
    let fleet = Fleet::on(Stores::private_redis().await, 2, |settings| settings).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    let one_unit = with_room(1, json!({"claim_s": 120}));
    fleet.open_sale("s", merged(one_unit.clone(), json!({"starts_at": LATER}))).await;
    let mut people = crowd(&fleet, "item", 30).await;
    a.put_sale("s", one_unit).await.expect(200);
    let find_first = async || {
        let polls = join_all(people.iter().map(|person| person.poll(a).into_future())).await;
        polls.into_iter().enumerate().find(|(_, reply)| reply["state"] == "admitted")
    };
    let (first, admitted) = eventually_some("a turn", find_first).await;
    let first = people.remove(first);
    let before = places(a, &people).await;

    fleet.stores.redis.restart_empty().await.unwrap();
    a.restart().await;
    b.restart().await;
    assert_eq!(first.until(b, "admitted").await["pass"], admitted["pass"]);
    assert_eq!(places(b, &people).await, before);
    assert_eq!(join(b, &people[0].id, "item").await["ticket"], people[0].ticket);
    assert_eq!(join(b, "newcomer", "item").await["ahead"], 29);
    let order = first.win(b).await;

    // Nor does a pass that was spent come back to life.
    b.cancel("s", &first.id, &order).await.expect(200);
    fleet.stores.redis.restart_empty().await.unwrap();
    let again = async || {
        let reply = first.buy(b, &admitted).key("again").await;
        (reply.status != 503 && reply.code() != "sold_out").then_some(reply)
    };
    let refusal = eventually_some("the sale to be rebuilt", again).await.refused(403, "pass_required");
    assert!(refusal["detail"].as_str().unwrap().contains("spent"), "{refusal:?}");
    people[before.iter().position(|ahead| *ahead == 0).unwrap()].win(a).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn polls_need_neither_store_and_a_join_whose_reply_is_lost_counts_once() {
    let stores = Stores::shared().await;
    let (mysql, redis) = (Proxy::to(stores.mysql.port()).await, Proxy::to(stores.redis.port()).await);
    let url = stores.mysql_url_via(&mysql);
    let fleet = Fleet::on(stores, 1, |s| s.role("api").set("mysql.url", url).set("redis.url", redis.redis_url())).await;
    let node = &fleet[0];
    fleet.open_sale("s", with_room(5, json!({"admit_per_s": 10}))).await;
    let people = crowd(&fleet, "item", 500).await;

    let trap = mysql.lose_reply(b"INSERT INTO room_log");
    assert!([200, 503].contains(&join(node, "unlucky", "item").await.status));
    trap.sprung().await;
    assert_eq!(join(node, "unlucky", "item").await.expect(200)["ahead"], 500);
    assert_eq!(first_line(node).await["joined"], 501);

    node.admin_put("/blocklist/buyers/mal").await.expect(200);
    redis.refuse();
    assert_eq!(join(node, "without-redis", "item").await.expect(200)["ahead"], 501);
    mysql.refuse();
    let mut waits = Vec::new();
    for person in &people {
        let reply = person.poll(node).await.expect(200);
        waits.push((reply["ahead"].as_u64().unwrap(), reply.header("retry-after").parse::<u64>().unwrap()));
    }
    waits.sort_unstable();
    assert!(waits.is_sorted_by_key(|(_, wait)| wait));
    assert_eq!([waits[0], waits[200], waits[499]], [(0, 1), (200, 10), (499, 20)]);
    join(node, "newcomer", "item").await.refused(503, "unavailable");
    join(node, "mal", "item").await.refused(403, "blocked");

    mysql.heal();
    eventually("joins to work again", async || join(node, "newcomer", "item").await["ahead"] == 502).await;
}
