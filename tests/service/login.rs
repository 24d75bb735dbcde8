//! The shop's own login: tokens that PyJWT signed, checked against a key set that the test serves.

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicUsize, Ordering::SeqCst},
};
use std::time::Instant;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::support::*;

pub static FIXTURE: LazyLock<Value> = LazyLock::new(|| include_str!("../fixtures/tokens.json").parse().unwrap());

/// A login provider. With no keys it answers 500.
#[derive(Default)]
pub struct Provider {
    pub keys: Mutex<Vec<Value>>,
    pub fetches: AtomicUsize,
}

impl Provider {
    pub async fn start(keys: &[&str]) -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/jwks.json", listener.local_addr().unwrap());
        let provider = Arc::new(Self::default());
        provider.publish(keys);
        let served = provider.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut head = BufReader::new(&mut socket).lines();
                while head.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty())) {}
                let _ = socket.write_all(served.answer().as_bytes()).await;
            }
        });
        (provider, url)
    }

    pub fn publish(&self, keys: &[&str]) {
        *self.keys.lock() = keys.iter().map(|id| FIXTURE["keys"][id].clone()).collect();
    }

    fn answer(&self) -> String {
        self.fetches.fetch_add(1, SeqCst);
        let mut keys = self.keys.lock().clone();
        let status = if keys.is_empty() { "500 Down" } else { "200 OK" };
        keys.insert(0, json!({"kty": "EC", "crv": "P-521", "kid": "of a kind that is not used"}));
        format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{}", json!({"keys": keys}))
    }
}

pub async fn fleet_with(url: &str) -> Fleet {
    let fleet = Fleet::with(1, |settings| {
        settings.set("auth.jwks_url", url).set("auth.issuer", "https://shop.example").set("auth.audience", "drops")
    })
    .await;
    fleet.open_sale("s", sale(20)).await;
    fleet
}

pub fn buy(node: &Node, token: &Value) -> Call {
    node.buy("s", "").bearer(token.as_str().unwrap())
}

/// A good token under a key id that nobody has published.
pub fn with_unknown_key(id: usize) -> Value {
    let (_, rest) = FIXTURE["good"]["ec"].as_str().unwrap().split_once('.').unwrap();
    let header = json!({"alg": "ES256", "kid": format!("unknown-{id}")});
    format!("{}.{rest}", BASE64_URL_SAFE_NO_PAD.encode(header.to_string())).into()
}

#[tokio::test]
async fn tokens_of_every_algorithm_buy_and_each_bad_one_is_told_why_not() {
    let (_provider, url) = Provider::start(&["rsa", "ec", "ed"]).await;
    let mut fleet = fleet_with(&url).await;
    for (buyer, token) in FIXTURE["good"].as_object().unwrap() {
        assert_eq!(buy(&fleet[0], token).await.expect(201)["buyer"], **buyer);
        buy(&fleet[0], token).await.expect(200);
    }
    let order = buy(&fleet[0], &FIXTURE["good"]["rsa"]).await;
    assert_eq!((&order["name"], &order["address"]), (&json!("Zoë"), &json!({"country": "FR"})));
    // Twice, since signatures are remembered.
    for case in FIXTURE["bad"].as_array().unwrap().iter().flat_map(|case| [case; 2]) {
        let refusal = buy(&fleet[0], &case[1]).await.refused(401, "unauthenticated");
        assert!(refusal["detail"].as_str().unwrap().contains(case[0].as_str().unwrap()), "{case}: {refusal:?}");
    }

    let strict = fleet.add(|settings| settings.set("auth.algorithms", "ES256")).await;
    eventually("the sale", async || buy(strict, &FIXTURE["good"]["ec"]).await.status == 200).await;
    for other in ["hs", "rsa", "ed"] {
        buy(strict, &FIXTURE["good"][other]).await.refused(401, "unauthenticated");
    }
    fleet.audited("s").await;
}

#[tokio::test]
async fn keys_rotate_without_a_restart_and_unknown_ids_cannot_flood_the_provider() {
    let (provider, url) = Provider::start(&["ec"]).await;
    let fleet = fleet_with(&url).await;
    let node = &fleet[0];
    buy(node, &FIXTURE["good"]["ec"]).await.expect(201);

    provider.publish(&["next"]);
    eventually("the new key to work", async || buy(node, &FIXTURE["next"]).await.status == 201).await;
    buy(node, &FIXTURE["good"]["ec"]).await.refused(401, "unauthenticated");

    let (before, start) = (provider.fetches.load(SeqCst), Instant::now());
    let replies = join_all((0..200).map(|id| buy(node, &with_unknown_key(id)).into_future())).await;
    let fetches = provider.fetches.load(SeqCst) - before;
    // Only a request that caused a fetch has proof that its key is not published.
    let count_code = |code| replies.iter().filter(|reply| reply.code() == code).count();
    assert!(count_code("unauthenticated") <= fetches);
    assert_eq!(count_code("unauthenticated") + count_code("unavailable"), 200);
    assert!(fetches <= 2 + start.elapsed().as_secs() as usize / 4, "{fetches} fetches");
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_providers_outage_stops_nobody_whose_key_is_known() {
    let (provider, url) = Provider::start(&["ec", "ed"]).await;
    let mut fleet = fleet_with(&url).await;
    buy(&fleet[0], &FIXTURE["good"]["ec"]).await.expect(201);

    provider.publish(&[]);
    eventually("a fetch to fail", async || {
        buy(&fleet[0], &with_unknown_key(0)).await.refused(503, "unavailable");
        fleet[0].is_in_outage("jwks")
    })
    .await;
    buy(&fleet[0], &FIXTURE["good"]["ed"]).await.expect(201);

    // A replica that starts meanwhile has no keys. It must not tell buyers that their login is bad.
    let newcomer = fleet.add(|settings| settings).await;
    eventually("the sale", async || newcomer.get("/v1/sales/s").await.status == 200).await;
    buy(newcomer, &FIXTURE["good"]["ec"]).await.refused(503, "unavailable");
    provider.publish(&["ec"]);
    eventually("the keys to arrive", async || buy(newcomer, &FIXTURE["good"]["ec"]).await.status == 200).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn the_buyer_may_be_an_integer_in_any_claim_under_any_listed_secret() {
    let secrets = json!(["a-newer-secret-0123456789abcdef0123", BUYER_SECRET]);
    let fleet = Fleet::with(1, |s| s.set("auth.buyer_claim", "uid").set("auth.buyer_secret", &secrets)).await;
    fleet.open_sale("s", sale(5)).await;
    let buy_as = |claims| buy(&fleet[0], &token_with(claims).into());
    let order = buy_as(json!({"uid": u64::MAX, "sub": "other"})).await.expect(201);
    assert_eq!(order["buyer"], u64::MAX.to_string());
    assert_eq!(buy_as(json!({"uid": u64::MAX.to_string()})).await.expect(200).id(), order.id());
    for uid in [json!(null), json!(""), json!(1.5), json!(["a"]), json!("x".repeat(256))] {
        buy_as(json!({"uid": uid, "sub": "other"})).await.refused(401, "unauthenticated");
    }
    fleet.audited("s").await;
}
