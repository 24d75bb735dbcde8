//! A response to an unverifiable token does not reveal whether its buyer has an order or is blocked.

use std::sync::atomic::Ordering::SeqCst;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{login::Provider, support::*};

const WINNER: &str = "ann";
const NON_WINNER: &str = "bob";

fn sign_token(buyer: &str, overrides: Value) -> String {
    token_with(merged(json!({"sub": buyer, "iss": "shop", "aud": "drops"}), overrides))
}

fn replace_signature(buyer: &str, signature: &str) -> String {
    format!("{}.{signature}", sign_token(buyer, json!({})).rsplit_once('.').unwrap().0)
}

fn forge_token(buyer: &str) -> String {
    replace_signature(buyer, &BASE64_URL_SAFE_NO_PAD.encode([0; 32]))
}

fn replace_header(buyer: &str, header: Value) -> String {
    let token = forge_token(buyer);
    format!("{}.{}", BASE64_URL_SAFE_NO_PAD.encode(header.to_string()), token.split_once('.').unwrap().1)
}

/// Each kind of unverifiable token, with its expected error code.
fn list_invalid_tokens<'a>(buyer: &str, bad_signature_code: &'a str) -> [(String, &'a str); 8] {
    [
        (forge_token(buyer), bad_signature_code),
        (replace_signature(buyer, "not*base64"), bad_signature_code),
        (replace_header(buyer, json!({"alg": "ES256", "kid": "ec"})), bad_signature_code),
        (sign_token(buyer, json!({"exp": 1})), "unauthenticated"),
        (sign_token(buyer, json!({"aud": "other"})), "unauthenticated"),
        (sign_token(buyer, json!({"iss": "other"})), "unauthenticated"),
        (replace_header(buyer, json!({"alg": "none"})), "unauthenticated"),
        (replace_header(buyer, json!({"alg": "ES256", "kid": "unknown"})), "unavailable"),
    ]
}

#[track_caller]
fn assert_identical(mut first: Reply, mut second: Reply) {
    // These differ between any two responses, so only their presence is compared.
    for name in ["date", "x-request-id"] {
        assert_eq!(first.headers.remove(name).is_some(), second.headers.remove(name).is_some());
    }
    assert_eq!((first.status, first.text, first.headers), (second.status, second.text, second.headers));
}

/// A sale in which `WINNER` has an unpaid order, on a replica whose JWKS endpoint has gone down.
struct Scenario {
    fleet: Fleet,
    order_id: String,
}

impl Scenario {
    async fn start(stock: u64) -> Self {
        let (provider, url) = Provider::start(&["ec"]).await;
        let fleet = Fleet::with(1, |settings| {
            let settings = settings.set("sync.reconcile_ms", 200);
            settings.set("auth.jwks_url", url).set("auth.issuer", "shop").set("auth.audience", "drops")
        })
        .await;
        fleet.open_sale("s", sale(stock)).await;
        let order_id = stored(|| fleet[0].buy("s", "").bearer(&sign_token(WINNER, json!({})))).await.id();
        eventually("the JWKS fetch", async || provider.fetches.load(SeqCst) > 0).await;
        provider.publish(&[]);
        Self { fleet, order_id }
    }

    fn buy(&self, token: &str) -> Call {
        self.fleet[0].buy("s", "").bearer(token)
    }

    async fn assert_winner_is_hidden(&self, bad_signature_code: &str) {
        let [winner_tokens, other_tokens] =
            [WINNER, NON_WINNER].map(|buyer| list_invalid_tokens(buyer, bad_signature_code));
        for ((winner_token, code), (other_token, _)) in winner_tokens.iter().zip(&other_tokens) {
            // A cache entry can be invalidated between the two requests.
            let (first, second) =
                eventually_some(&format!("{code} for both buyers, as in {winner_token}"), async || {
                    let (first, second) = (self.buy(winner_token).await, self.buy(other_token).await);
                    (first.code() == *code && second.code() == *code && first["may_return"] == second["may_return"])
                        .then_some((first, second))
                })
                .await;
            assert_identical(first, second);
        }
        assert_eq!(stored(|| self.buy(&sign_token(WINNER, json!({})))).await.id(), self.order_id);
    }
}

#[tokio::test]
async fn held_item_hides_winners() {
    Scenario::start(1).await.assert_winner_is_hidden("sold_out").await;
}

#[tokio::test]
async fn sold_out_item_hides_winners() {
    let scenario = Scenario::start(1).await;
    scenario.fleet[0].pay("s", &scenario.order_id, "payment").await.expect(200);
    scenario.fleet[0].awaits_availability("s", "sold_out").await;
    scenario.assert_winner_is_hidden("sold_out").await;
}

#[tokio::test]
async fn scheduled_sale_hides_winners() {
    let scenario = Scenario::start(2).await;
    scenario.fleet[0].edit("s", json!({"starts_at": in_seconds(3600)})).await.expect(200);
    scenario.assert_winner_is_hidden("not_started").await;
}

#[tokio::test]
async fn paused_sale_hides_winners() {
    let scenario = Scenario::start(2).await;
    scenario.fleet[0].admin_post("/sales/s/pause").await.expect(200);
    scenario.assert_winner_is_hidden("paused").await;
}

#[tokio::test]
async fn ended_sale_hides_winners() {
    let scenario = Scenario::start(2).await;
    scenario.fleet[0].edit("s", json!({"ends_at": in_seconds(-1)})).await.expect(200);
    scenario.assert_winner_is_hidden("ended").await;
}

#[tokio::test]
async fn settled_sale_hides_winners() {
    let scenario = Scenario::start(2).await;
    scenario.fleet[0].pay("s", &scenario.order_id, "payment").await.expect(200);
    let node = &scenario.fleet[0];
    node.edit("s", json!({"ends_at": in_seconds(-3600)})).await.expect(200);
    eventually("the sale to settle", async || node.admin_get("/sales/s").await["settled"] == true).await;
    scenario.assert_winner_is_hidden("unauthenticated").await;
}

#[tokio::test]
async fn other_routes_hide_winners_and_blocks() {
    let Scenario { fleet, order_id } = Scenario::start(2).await;
    let node = &fleet[0];
    node.admin_put(&format!("/blocklist/buyers/{WINNER}")).json(json!({})).await.expect(200);
    let create_requests = || {
        [
            node.buy("s", ""),
            node.get("/v1/sales/s/orders"),
            node.order("s", "", &order_id),
            node.cancel("s", "", &order_id),
            node.get("/v1/sales/s/room?ticket=x"),
            node.post("/v1/sales/s/room").json(json!({"item": "item"})),
            node.admin_get(&format!("/sales/s/orders/{order_id}")),
        ]
    };
    for (first, second) in create_requests().into_iter().zip(create_requests()) {
        let first = first.bearer(&forge_token(WINNER)).await.refused(401, "unauthenticated");
        assert_identical(first, second.bearer(&forge_token(NON_WINNER)).await);
    }
}

#[tokio::test]
async fn foreign_order_id_looks_unused() {
    let Scenario { fleet, order_id } = Scenario::start(2).await;
    let token = sign_token(NON_WINNER, json!({}));
    let unused_id = uuid::Uuid::now_v7().to_string();
    for create_request in [Api::order, Api::cancel] {
        let foreign =
            create_request(&fleet[0], "s", "", &order_id).bearer(&token).await.refused(404, "order_not_found");
        assert_identical(foreign, create_request(&fleet[0], "s", "", &unused_id).bearer(&token).await);
    }
}
