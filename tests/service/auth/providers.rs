//! Identity providers' variations in algorithms, claims, key encodings and key rotation. PyJWT signed the tokens.

use std::sync::atomic::Ordering::SeqCst;

use base64::{
    Engine,
    prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD},
};

use crate::{
    login::{FIXTURE, Provider, buy, fleet_with, with_unknown_key},
    support::*,
};

const ALGORITHMS: &str = "RS256,RS384,RS512,PS256,PS384,PS512,ES384";

async fn start_fleet(jwks_url: &str, setting: &str, value: &str) -> Fleet {
    let fleet = Fleet::with(1, |settings| {
        let settings = settings.set("auth.jwks_url", jwks_url).set(setting, value);
        settings.set("auth.issuer", "https://shop.example").set("auth.audience", "drops")
    })
    .await;
    fleet.open_sale("s", sale(20)).await;
    fleet
}

#[tokio::test]
async fn configured_algorithms_are_verified() {
    let (_provider, url) = Provider::start(&["rsa", "ec384"]).await;
    let fleet = start_fleet(&url, "auth.algorithms", ALGORITHMS).await;
    let (_, other_payload) = FIXTURE["good"]["rsa"].as_str().unwrap().split_once('.').unwrap();
    let (other_payload, _) = other_payload.split_once('.').unwrap();
    for algorithm in ALGORITHMS.split(',') {
        let token = &FIXTURE["by_algorithm"][algorithm];
        assert_eq!(stored(|| buy(&fleet[0], token)).await["buyer"], algorithm);

        let mut parts: Vec<_> = token.as_str().unwrap().split('.').collect();
        parts[1] = other_payload;
        buy(&fleet[0], &parts.join(".").into()).await.refused(401, "unauthenticated");
    }
}

#[tokio::test]
async fn key_alg_restricts_the_algorithm() {
    let (provider, url) = Provider::start(&["rsa"]).await;
    provider.keys.lock()[0]["alg"] = "PS256".into();
    let fleet = start_fleet(&url, "auth.algorithms", ALGORITHMS).await;
    stored(|| buy(&fleet[0], &FIXTURE["by_algorithm"]["PS256"])).await;
    buy(&fleet[0], &FIXTURE["by_algorithm"]["RS256"]).await.refused(401, "unauthenticated");
}

#[tokio::test]
async fn padded_signed_modulus_is_accepted() {
    let (provider, url) = Provider::start(&["rsa"]).await;
    let modulus = BASE64_URL_SAFE_NO_PAD.decode(FIXTURE["keys"]["rsa"]["n"].as_str().unwrap()).unwrap();
    provider.keys.lock()[0]["n"] = BASE64_URL_SAFE.encode([vec![0], modulus].concat()).into();
    let fleet = fleet_with(&url).await;
    assert_eq!(stored(|| buy(&fleet[0], &FIXTURE["good"]["rsa"])).await["buyer"], "rsa");
}

#[tokio::test]
async fn audience_claim_replaces_aud() {
    let (_provider, url) = Provider::start(&["rsa"]).await;
    for (claim, providers) in [("client_id", &["cognito"][..]), ("azp", &["clerk", "keycloak"])] {
        let fleet = start_fleet(&url, "auth.audience_claim", claim).await;
        for provider in providers {
            assert_eq!(stored(|| buy(&fleet[0], &FIXTURE["by_provider"][provider])).await["buyer"], *provider);
        }
        for token in [&FIXTURE["other_client"], &FIXTURE["good"]["rsa"]] {
            let rejection = buy(&fleet[0], token).await.refused(401, "unauthenticated");
            assert_eq!(rejection["detail"], format!("the token is for another audience ({claim})"));
        }
    }
}

#[tokio::test]
async fn key_published_during_cooldown_gets_503() {
    let (provider, url) = Provider::start(&["ec"]).await;
    let fleet = fleet_with(&url).await;
    buy(&fleet[0], &with_unknown_key(0)).await.refused(401, "unauthenticated");
    let fetch_count = provider.fetches.load(SeqCst);
    provider.publish(&["ec", "next"]);

    eventually("the cooldown to end", async || {
        let response = buy(&fleet[0], &FIXTURE["next"]).await;
        let has_fetched = provider.fetches.load(SeqCst) > fetch_count;
        if !has_fetched {
            assert_eq!(response.refused(503, "unavailable").header("retry-after"), "1");
        }
        has_fetched
    })
    .await;
    assert_eq!(stored(|| buy(&fleet[0], &FIXTURE["next"])).await["buyer"], "next");
}
