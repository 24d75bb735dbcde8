//! Turns, passes, lapses and the waiting list.

use std::time::Instant;

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn returned_units_go_to_the_head_of_the_line_and_it_closes_when_all_is_paid() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    let body = merged(with_room(1, json!({"claim_s": 120})), items(&[("item", 1), ("other", 1)]));
    fleet.open_sale("s", body.clone()).await;
    let ann = Person::join(a, "ann", "item").await;
    let bob = Person::join(b, "bob", "item").await;
    let cat = Person::join(a, "cat", "item").await;

    let admitted = ann.until(a, "admitted").await;
    assert_eq!(ann.until(b, "admitted").await["pass"], admitted["pass"]);
    ann.buy(b, &admitted).json(cart(&[("other", 1)])).await.refused(403, "pass_required");
    bob.buy(b, &admitted).await.refused(403, "pass_required");
    let order = ann.win(b).await;
    eventually("the pass to count as used", async || first_line(a).await["used"] == 1).await;
    assert_eq!(bob.until(a, "waiting").await["ahead"], 0);
    assert_eq!(ann.until(a, "lapsed").await["pass"], Value::Null);

    a.cancel("s", "ann", &order).await.expect(200);
    eventually("the unit to return", async || a.buy("s", "script").await.code() == "pass_required").await;
    ann.buy(a, &admitted).key("again").await.refused(403, "pass_required");
    let order = bob.win(a).await;
    cat.until(b, "waiting").await;

    a.pay("s", &order, "reference").await.expect(200);
    cat.until(b, "closed").await;
    let too_late = join(b, "dan", "item").await.expect(200);
    assert_eq!((&too_late["state"], &too_late["ticket"]), (&json!("closed"), &Value::Null));

    // Having left for another size, she has no turn in the first line when it opens again.
    Person::join(b, "cat", "other").await.until(b, "admitted").await;
    a.restock("s", "item", 1).await;
    cat.until(a, "lapsed").await;

    a.put_sale("s", merged(body, json!({"ends_at": "2021-01-01T00:00:00Z"}))).await.expect(200);
    cat.until(b, "closed").await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_turn_or_a_pass_that_is_not_used_lapses_but_not_during_a_pause() {
    let mut fleet = Fleet::with(1, |settings| settings.role("api")).await;
    fleet.add(|settings| settings.role("worker")).await;
    let node = &fleet[0];
    fleet.open_sale("s", with_room(1, json!({"admit_per_s": 0}))).await;
    let absent = Person::join(node, "absent", "item").await;
    let idle = Person::join(node, "idle", "item").await;
    let keen = Person::join(node, "keen", "item").await;
    node.put_sale("s", with_room(1, json!({"claim_s": 3, "pass_ttl_s": 4}))).await.expect(200);

    let admitted = idle.until(node, "admitted").await;
    node.admin_post("/sales/s/pause").await.expect(200);
    node.put_sale("s", with_room(1, json!({"claim_s": 120}))).await.expect(200);
    absent.until(node, "lapsed").await;
    let due: doorbuster::model::Timestamp = admitted["pass_expires_at"].as_str().unwrap().parse().unwrap();
    eventually("the first expiry to pass", async || doorbuster::model::Timestamp::now() > due).await;
    assert_eq!(idle.poll(node).await["pass"], admitted["pass"]);

    node.admin_post("/sales/s/resume").await.expect(200);
    idle.until(node, "lapsed").await;
    idle.buy(node, &admitted).await.refused(403, "pass_required");
    keen.win(node).await;
    let again = join(node, "idle", "item").await.expect(200);
    assert_eq!((&again["state"], &again["ahead"]), (&json!("waiting"), &json!(0)));
    assert_ne!(again["ticket"], idle.ticket);
    let line = json!({"item": "item", "joined": 4, "waiting": 1, "called": 0, "passes": 0, "used": 1, "lapsed": 2});
    eventually("the line's counts", async || first_line(node).await == line).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn the_pace_can_be_changed_live_and_turns_stop_at_the_stock() {
    let fleet = Fleet::start(2).await;
    let node = &fleet[0];
    let at = |pace: u64| with_room(60, json!({"admit_per_s": pace, "claim_s": 120}));
    fleet.open_sale("s", at(0)).await;
    let people = crowd(&fleet, "item", 100).await;
    let called = async || first_line(node).await["called"].as_u64().unwrap();
    assert_eq!(called().await, 0);

    let start = Instant::now();
    node.put_sale("s", at(5)).await.expect(200);
    let turns = eventually_some("some turns", async || Some(called().await).filter(|turns| *turns >= 8)).await;
    assert!(turns as f64 <= 3.0 + 5.0 * start.elapsed().as_secs_f64(), "{turns} in {:?}", start.elapsed());

    node.put_sale("s", at(10_000)).await.expect(200);
    eventually("turns for all the stock", async || called().await >= 60).await;
    let polls = join_all(people.iter().map(|person| person.poll(node).into_future())).await;
    assert_eq!(polls.iter().filter(|reply| reply["pass"].is_string()).count(), 60);
    assert_eq!(first_line(node).await["waiting"], 40);
    fleet.audited("s").await;
}

#[tokio::test]
async fn twelve_sizes_sell_out_though_a_third_leave_and_one_size_goes_at_once() {
    let fleet = Fleet::start(2).await;
    let sizes: Vec<_> = (0..12).map(|size| (format!("size-{size}"), 1 + size % 4, 12 + size % 3 * 6)).collect();
    let stock: Vec<_> = sizes.iter().map(|(id, stock, _)| (id.as_str(), *stock)).collect();
    let body = merged(with_room(0, json!({"admit_per_s": 30, "claim_s": 2})), items(&stock));
    fleet.open_sale("s", merged(body.clone(), json!({"starts_at": LATER}))).await;
    let mut staying = Vec::new();
    for (id, _, demand) in &sizes {
        staying.extend(crowd(&fleet, id, *demand as usize).await.into_iter().skip(*demand as usize / 3));
    }
    fleet[0].put_sale("s", body).await.expect(200);

    let visit = async |n: usize, mut person: Person| {
        let node = &fleet[n % 2];
        let start = Instant::now();
        loop {
            assert!(start.elapsed() < PATIENCE, "{} is still waiting", person.id);
            let reply = person.poll(node).await.expect(200);
            match reply["state"].as_str().unwrap() {
                "closed" => return 0,
                // A busy machine may make a buyer miss the turn.
                "lapsed" => {
                    let again = join(node, &person.id, &person.item).await.expect(200);
                    person.ticket = again["ticket"].as_str().unwrap_or(&person.ticket).into();
                }
                "admitted" => {
                    let order = person.buy(node, &reply).await.expect(201).id();
                    node.pay("s", &order, &order).await.expect(200);
                    return 1;
                }
                _ => tokio::time::sleep(Duration::from_secs(reply.header("retry-after").parse().unwrap())).await,
            }
        }
    };
    let sold = join_all(staying.into_iter().enumerate().map(|(n, person)| visit(n, person))).await;
    assert_eq!(sold.iter().sum::<u64>(), 30);
    fleet.close("s").await;
}
