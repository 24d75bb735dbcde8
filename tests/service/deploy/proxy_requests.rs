//! Unusual requests behind the shipped proxy configurations: large tokens, and variants of a cached URL.

use reqwest::Method;

use super::balancers::{Balancer, fleet};
use crate::support::*;

const MAX_TOKEN_BYTES: usize = 16 << 10;

async fn assert_large_tokens_accepted(proxy: &Api) {
    let body = merged(cart(&[("item", 1)]), json!({"metadata": {"note": "x".repeat(16_000)}}));
    for token_bytes in [9 << 10, MAX_TOKEN_BYTES] {
        let sign_token = |padding_bytes| {
            token_with(json!({"sub": format!("buyer-{token_bytes}"), "groups": "x".repeat(padding_bytes)}))
        };
        let token = sign_token((token_bytes - sign_token(0).len() - 1) * 3 / 4);
        assert!((token_bytes - 4..=token_bytes).contains(&token.len()));
        let purchase = proxy.post("/v1/sales/s/orders").bearer(&token).key("key").json(body.clone());
        purchase.header("cookie", &"c".repeat(4096)).respond_async().await.expect(202);
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_accepts_large_tokens() {
    let fleet = fleet(|settings| settings).await;
    assert_large_tokens_accepted(&Balancer::nginx(&fleet).await.api).await;
}

#[tokio::test]
#[ignore = "needs haproxy"]
async fn haproxy_accepts_large_tokens() {
    let fleet = fleet(|settings| settings).await;
    assert_large_tokens_accepted(&Balancer::haproxy(&fleet, true).await.api).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_cache_key_is_the_raw_path() {
    let fleet = fleet(|settings| settings).await;
    let nginx = Balancer::nginx(&fleet).await;
    for (path, content_type) in [("/v1/sales/s", "application/json"), ("/buy.js", "text/javascript; charset=utf-8")] {
        let encoded_path = format!("/sales/..{}", path.replace('/', "%2F"));
        nginx.api.get(&encoded_path).await.refused(404, "not_found");
        assert_eq!(nginx.api.get(path).await.expect(200).header("content-type"), content_type);
        // With a normalized key, this would be a cache hit.
        nginx.api.get(&encoded_path).await.refused(404, "not_found");
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_cache_varies_by_encoding_and_origin() {
    let origins = ["https://a.example", "https://b.example"];
    let fleet = fleet(|settings| settings.set("http.cors_origins", origins.join(","))).await;
    let nginx = Balancer::nginx(&fleet).await;
    for cache_status in ["MISS", "HIT"] {
        for origin in origins {
            for (accept_encoding, content_encoding) in [("gzip", "gzip"), ("identity", "")] {
                let request = nginx.api.get("/buy.js").header("origin", origin);
                let response = request.header("accept-encoding", accept_encoding).await.expect(200);
                let names = ["x-cache", "access-control-allow-origin", "content-encoding"];
                assert_eq!(names.map(|name| response.header(name)), [cache_status, origin, content_encoding]);
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_cache_entry_is_independent_of_its_first_request() {
    let fleet = fleet(|settings| settings).await;
    let nginx = Balancer::nginx(&fleet).await;
    let first_request = nginx.api.request(Method::HEAD, "/sales/s?utm_source=mail").buyer("ann");
    first_request.header("host", "other.example").header("x-request-id", "first").await.expect(200);

    let response = nginx.api.get("/sales/s").await.expect(200);
    assert_eq!((response.header("x-cache"), response.header("x-request-id")), ("HIT", ""));
    assert_eq!(response.text, fleet[0].get("/sales/s").await.text);
}
