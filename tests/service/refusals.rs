//! Every refusal of a purchase, each while all those that rank below it also apply.

use crate::support::*;

#[tokio::test]
async fn faults_of_the_request_come_in_their_order() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    let send = |sale: &str, body: Value| api.post(&format!("/v1/sales/{sale}/orders")).json(body);
    let keyed = |sale: &str, body: Value| send(sale, body).key("key");

    send("none", json!({"items": [], "metadata": {"pad": "x".repeat(17_000)}})).await.refused(413, "too_large");
    send("none", cart(&[("what", 1); 21])).await.refused(413, "too_large");
    keyed("none", json!({"items": []})).await.refused(400, "invalid_request");
    send("none", cart(&[("what", 1)])).await.refused(400, "idempotency_key_required");
    keyed("none", cart(&[("what", 1)])).await.refused(404, "sale_not_found");
    keyed("s", cart(&[("what", 9)])).await.refused(404, "item_not_found");
    let anonymous = keyed("s", cart(&[("item", 9)])).await;
    assert!(anonymous.header("www-authenticate").starts_with("Bearer"));
    assert_eq!(anonymous.header("content-type"), "application/problem+json");
    assert_eq!(anonymous["status"], 401);
    anonymous.refused(401, "unauthenticated");
    let lapsed = token_with(json!({"sub": "ann", "exp": 1_000_000_000}));
    for token in ["nonsense", &lapsed, &format!("{}x", token("ann")), ADMIN_KEY] {
        keyed("s", cart(&[("item", 1)])).bearer(token).await.refused(401, "unauthenticated");
    }
    fleet.close("s").await;
}

#[tokio::test]
async fn the_state_of_the_sale_comes_before_limit_stock_pass_and_address() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    let strict = json!({"access": "pass", "require_address": true, "limit_per_buyer": 2});
    fleet.open_sale("s", merged(sale(0), strict)).await;
    let refusal_becomes = async |quantity, status, code: &str| {
        eventually(code, async || {
            let reply = api.purchase("s", "ann", "key", cart(&[("item", quantity)])).await;
            reply.status == status && reply.code() == code
        })
        .await;
    };

    api.admin_post("/sales/s/pause").await.expect(200);
    api.edit("s", json!({"starts_at": in_seconds(3600), "ends_at": in_seconds(7200)})).await.expect(200);
    refusal_becomes(3, 409, "not_started").await;
    api.edit("s", json!({"starts_at": in_seconds(-7200), "ends_at": in_seconds(-3600)})).await.expect(200);
    refusal_becomes(3, 409, "ended").await;
    api.edit("s", json!({"ends_at": in_seconds(3600)})).await.expect(200);
    refusal_becomes(3, 409, "paused").await;
    api.admin_post("/sales/s/resume").await.expect(200);
    refusal_becomes(2, 409, "sold_out").await;
    api.restock("s", "item", 1).await.expect(200);
    refusal_becomes(3, 409, "limit_reached").await;
    refusal_becomes(2, 409, "not_enough_stock").await;
    refusal_becomes(1, 403, "pass_required").await;
    api.edit("s", json!({"access": "open"})).await.expect(200);
    refusal_becomes(1, 422, "address_required").await;

    // No refusal was remembered under the key, and none took a unit.
    let addressed = merged(cart(&[("item", 1)]), json!({"address": {"locality": "Oslo"}}));
    stored(|| api.purchase("s", "ann", "key", addressed.clone())).await;
    api.awaits_stock("s", [1, 0, 1, 0]).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_replay_comes_before_every_state_of_the_sale() {
    let fleet = Fleet::start(2).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(1)).await;
    let order = a.won("s", "ann").await;
    let replays_while = async |code: &str| {
        eventually(code, async || b.buy("s", "bob").await.code() == code).await;
        assert_eq!(b.buy("s", "ann").await.expect(200).id(), order);
        b.purchase("s", "ann", "key", cart(&[("item", 2)])).await.refused(422, "idempotency_key_reused");
        let forged = b.purchase("s", "ann", "key", cart(&[("item", 1)])).bearer(&format!("{}x", token("ann"))).await;
        assert!(forged.status >= 400 && !forged.text.contains(&order), "{}", forged.text);
    };

    replays_while("sold_out").await;
    let second = b.purchase("s", "ann", "second", cart(&[("item", 1)])).await;
    assert_eq!(second["orders"], "/v1/sales/s/orders");
    second.refused(409, "limit_reached");
    a.admin_post("/sales/s/pause").await.expect(200);
    replays_while("paused").await;
    a.edit("s", json!({"starts_at": in_seconds(3600), "ends_at": in_seconds(7200)})).await.expect(200);
    replays_while("not_started").await;
    a.edit("s", json!({"starts_at": in_seconds(-7200), "ends_at": in_seconds(-3600)})).await.expect(200);
    replays_while("ended").await;

    a.pay("s", &order, "p").await.expect(200);
    assert_eq!(
        answered(|| b.buy("s", "ann")).await.expect(200)["status"],
        "paid",
        "a replay shows the order as it is now"
    );
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_sale_opens_and_ends_by_the_clock_alone() {
    let fleet = Fleet::start(1).await;
    let api = &fleet[0];
    let window = json!({"starts_at": in_seconds(2), "ends_at": in_seconds(3600)});
    api.admin_put("/sales/s").json(merged(sale(1000), window.clone())).await.expect(201);

    let order = api.wins_soon("s", "ann", "key").await;
    assert!(instant(&api.record("s", &order).await["expires_at"]) > instant(&window["starts_at"]));
    assert!(doorbuster::model::Timestamp::now() >= instant(&window["starts_at"]));

    let end = json!(in_seconds(1));
    api.edit("s", json!({"ends_at": end})).await.expect(200);
    sleep_until(instant(&end)).await;
    api.buy("s", "bob").await.refused(409, "ended");
    assert_eq!(api.get("/v1/sales/s").await["state"], "ended");
    fleet.audited("s").await;
}
