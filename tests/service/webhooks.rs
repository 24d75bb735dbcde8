//! Webhooks: every event arrives, signed, whatever the receiver or the other receivers do.

use standardwebhooks::Webhook;

use crate::support::*;

const SECOND_SECRET: &str = "whsec_dGhlIHRlc3RzJyBvdGhlciB3ZWJob29rIHNlY3JldA==";

async fn backlog(api: &Api, receiver: &str) -> Value {
    let rows = api.listed("/sales/s/webhooks", "").await;
    rows.into_iter().find(|row| row["receiver"] == receiver).expect("every receiver has a row")
}

/// Waits for so many events that are pending, retrying and abandoned.
async fn awaits_backlog(api: &Api, receiver: &str, counts: [u64; 3]) -> Value {
    eventually_some(&format!("a backlog of {counts:?}"), async || {
        let row = backlog(api, receiver).await;
        (["pending", "retrying", "abandoned"].map(|field| row[field].as_u64()) == counts.map(Some)).then_some(row)
    })
    .await
}

#[tokio::test]
async fn replicas_share_the_work_and_each_event_verifies_under_either_secret() {
    let (shop, books) = (Receiver::start().await, Receiver::start().await);
    let rotating =
        shop.table("shop").replace(&format!("'{WEBHOOK_SECRET}'"), &format!("['{SECOND_SECRET}', '{WEBHOOK_SECRET}']"));
    let file = format!("{rotating}{}events = ['order.paid']", books.table("books"));
    let fleet = Fleet::with(2, |s| s.file(file)).await;
    let api = &fleet[0];
    fleet.open_sale("rehearsal", merged(sale(5), json!({"rehearsal": true}))).await;
    api.pay("rehearsal", &api.won("rehearsal", "ann").await, "p").await.expect(200);
    fleet.open_sale("s", sale(600)).await;
    let orders = fleet.winners("s", 0..600).await;
    api.pay("s", &orders[0].id(), "p").await.expect(200);

    shop.awaits("s", 1..=602).await;
    books.awaits("s", [602]).await;
    assert_eq!(awaits_backlog(api, "shop", [0, 0, 0]).await["lag_ms"], 0);

    let (feed, deliveries) = (api.feed("s").await, shop.deliveries());
    assert_eq!(deliveries.len(), 602, "with no fault, nothing is sent twice and no rehearsal is sent at all");
    for sent in &deliveries {
        assert_eq!(sent.event, feed[sent.event["sequence"].as_u64().unwrap() as usize - 1]);
        assert_eq!(sent.headers["webhook-id"], sent.event["id"].as_str().unwrap());
        assert_eq!(sent.headers["content-type"], "application/json");
        for secret in [WEBHOOK_SECRET, SECOND_SECRET] {
            Webhook::new(secret).unwrap().verify(&sent.body, &sent.headers).unwrap();
        }
    }
    let [paid] = &books.deliveries()[..] else { panic!("books asked for one event") };
    assert!(Webhook::new(SECOND_SECRET).unwrap().verify(&paid.body, &paid.headers).is_err());
    assert!(api.listed("/sales/rehearsal/webhooks", "").await.is_empty());
    fleet.close("s").await;
}

#[tokio::test]
async fn receivers_that_hang_redirect_or_fail_hold_up_nobody_and_catch_up_later() {
    let [good, hanging, moved, failing] =
        futures_util::future::join_all([(); 4].map(|()| Receiver::start())).await.try_into().ok().unwrap();
    let elsewhere = good.url.clone();
    hanging.answer(|_| Answer::Hang);
    moved.answer(move |_| Answer::Redirect(elsewhere.clone()));
    failing.answer(|_| Answer::Status(503));
    let others = [good.table("good"), moved.table("moved"), failing.table("failing")].concat();
    let file = format!("{others}{}timeout_ms = 1000\nconcurrency = 4", hanging.table("hanging"));
    let fleet = Fleet::with(1, |s| s.file(file)).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(200)).await;

    assert!(fleet.crowd("s", 0..200).await.iter().all(|reply| reply.status == 201));
    good.awaits("s", 1..=201).await;

    for (name, error) in
        [("hanging", "no answer within 1000 ms"), ("moved", "answered 307"), ("failing", "answered 503")]
    {
        eventually(error, async || backlog(api, name).await["last_error"] == error).await;
        let row = backlog(api, name).await;
        assert_eq!(row["pending"].as_u64().unwrap() + row["retrying"].as_u64().unwrap(), 201, "{row}");
        assert!(row["lag_ms"].as_u64() > Some(0), "{row}");
    }
    assert_eq!(good.deliveries().len(), 201, "a redirect is not followed");
    assert!(hanging.deliveries().len() < 100, "a receiver that is down is only probed");
    eventually("the backlog's gauge", async || api.metric("doorbuster_webhook_backlog_events").await == 603.0).await;

    for receiver in [&hanging, &moved, &failing] {
        receiver.answer(|_| Answer::Status(204));
    }
    for receiver in [&hanging, &moved, &failing] {
        receiver.awaits("s", 1..=201).await;
    }
    assert!(!fleet[0].log().contains("url-secret") && !api.admin_get("/webhooks").await.text.contains("url-secret"));
    fleet.close("s").await;
}

#[tokio::test]
async fn a_refused_event_is_retried_alone_then_given_up_and_can_be_replayed() {
    let (shop, other) = (Receiver::start().await, Receiver::start().await);
    shop.answer(|event| Answer::Status(if event["sequence"] == 2 { 400 } else { 204 }));
    let fleet = Fleet::with(1, |s| s.file(shop.table("shop") + &other.table("other"))).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(9)).await;
    fleet.winners("s", 0..4).await;
    let attempts = || shop.deliveries().into_iter().filter(|sent| sent.event["sequence"] == 2).collect::<Vec<_>>();

    shop.awaits("s", [1, 3, 4, 5]).await;
    eventually("a second attempt", async || attempts().len() >= 2).await;
    assert_eq!(attempts()[0].body, attempts()[1].body);
    assert_eq!(awaits_backlog(api, "shop", [0, 1, 0]).await["last_error"], "answered 400");

    // The lease is ended too, or a round that is under way would write the old times back.
    let long_ago = "BEGIN; UPDATE webhook_cursors SET holder = 0, free_at_ms = 0 WHERE receiver = 'shop'; \
                    UPDATE webhook_retries SET first_failed_at_ms = 0, due_at_ms = 0; COMMIT";
    fleet.stores.sql(long_ago).await;
    awaits_backlog(api, "shop", [0, 0, 1]).await;
    assert_eq!(api.listed("/webhooks", "").await[0]["abandoned"], 1);

    shop.answer(|_| Answer::Status(204));
    let replay = |body| api.admin_post("/sales/s/webhooks/replay").json(body);
    replay(json!({"after": 1, "receiver": "shpo"})).await.refused(400, "invalid_request");
    replay(json!({})).await.refused(400, "invalid_request");
    replay(json!({"after": 1, "receiver": "shop"})).await.expect(200);
    shop.awaits("s", 1..=5).await;
    awaits_backlog(api, "shop", [0, 0, 0]).await;
    let times_sent = |sequence: u64| shop.deliveries().iter().filter(|sent| sent.event["sequence"] == sequence).count();
    assert_eq!([times_sent(1), times_sent(5), other.deliveries().len()], [1, 2, 5]);
}

#[tokio::test]
async fn a_kind_of_event_that_is_always_refused_does_not_hold_back_the_rest() {
    let shop = Receiver::start().await;
    shop.answer(|event| Answer::Status(if event["type"] == "order.created" { 500 } else { 204 }));
    let fleet = Fleet::with(1, |s| s.file(shop.table("shop"))).await;
    fleet.open_sale("s", sale(600)).await;
    let orders = fleet.winners("s", 0..600).await;

    fleet[0].pay("s", &orders[0].id(), "p").await.expect(200);

    shop.awaits("s", [1, 602]).await;
    awaits_backlog(&fleet[0], "shop", [0, 600, 0]).await;
}

#[tokio::test]
async fn another_replica_sends_what_a_killed_one_had_in_flight() {
    let shop = Receiver::start().await;
    shop.answer(|_| Answer::Hang);
    let mut fleet = Fleet::with(1, |s| s.file(shop.table("shop"))).await;
    fleet.open_sale("s", sale(9)).await;
    fleet[0].won("s", "ann").await;
    eventually("a delivery to be in flight", async || !shop.deliveries().is_empty()).await;

    fleet[0].process().kill();
    shop.answer(|_| Answer::Status(204));
    fleet.add(|s| s).await;

    shop.awaits("s", 1..=2).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_new_receiver_gets_running_sales_whole_and_a_deleted_sale_leaves_no_rows() {
    let shop = Receiver::start().await;
    shop.answer(|event| Answer::Status(if event["data"]["name"] == "Refused" { 400 } else { 204 }));
    let mut fleet = Fleet::with(1, |s| s.set("sync.reconcile_ms", 200)).await;
    fleet.open_sale("over", merged(sale(1), json!({"ends_at": "2021-01-01T00:00:00Z"}))).await;
    fleet.open_sale("s", sale(1)).await;
    fleet[0].edit("s", json!({"name": "Refused"})).await.expect(200);
    eventually("the old sale to settle", async || fleet[0].admin_get("/sales/over").await["settled"] == true).await;

    let api = fleet.add(|s| s.file(shop.table("shop"))).await.api.clone();

    shop.awaits("s", [1]).await;
    awaits_backlog(&api, "shop", [0, 1, 0]).await;
    api.restock("over", "item", 1).await.expect(200);
    shop.awaits("over", [2]).await;

    api.admin_delete("/sales/s").await.expect(204);
    for table in ["webhook_cursors", "webhook_retries"] {
        assert_eq!(fleet.stores.count(&format!("SELECT COUNT(*) FROM {table} WHERE sale_id = 's'")).await, 0);
    }
    api.put_sale("s", merged(sale(1), json!({"name": "Namesake"}))).await.expect(201);
    eventually("the namesake's first event", async || {
        shop.deliveries().iter().any(|sent| sent.event["data"]["name"] == "Namesake")
    })
    .await;
}
