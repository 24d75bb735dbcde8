//! Clients behind cloud load balancers and CDNs each get their own rate limit.

use futures_util::future::join_all;

use crate::support::*;

const FORWARDED_FOR: &str = "x-forwarded-for";
const VIEWER_ADDRESS: &str = "CloudFront-Viewer-Address";

async fn start_fleet(configure: impl FnOnce(Settings) -> Settings) -> Fleet {
    let fleet = Fleet::with(1, |settings| configure(settings.set("limits.per_address_rps", 1))).await;
    fleet.open_sale("s", sale(1)).await;
    fleet
}

/// Sends one request for each of 100 clients, and counts the 429 responses.
async fn count_rate_limited(node: &Node, header: &str, format_value: impl Fn(usize) -> String) -> usize {
    let requests = (1..=100).map(|index| node.get("/v1/sales/s").header(header, &format_value(index)).into_future());
    let responses = join_all(requests).await;
    assert!(responses.iter().all(|response| matches!(response.status, 200 | 429)));
    responses.iter().filter(|response| response.status == 429).count()
}

/// Google's load balancer appends the client's address and then its own public one.
fn format_google_header(index: usize) -> String {
    format!("198.51.100.{index},203.0.113.7")
}

#[tokio::test]
async fn shared_and_link_local_hops_are_trusted() {
    let fleet = start_fleet(|settings| settings).await;
    for hop in ["100.127.0.9", "169.254.8.1"] {
        assert_eq!(count_rate_limited(&fleet[0], FORWARDED_FOR, |index| format!("198.51.100.{index}, {hop}")).await, 0);
    }
}

#[tokio::test]
async fn untrusted_load_balancer_is_logged_once() {
    let fleet = start_fleet(|settings| settings).await;
    assert!(count_rate_limited(&fleet[0], FORWARDED_FOR, format_google_header).await > 1);
    fleet[0].process().stop().await.unwrap();
    let log = fleet[0].log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("http.trusted_proxies")).collect();
    assert!(matches!(warnings[..], [warning] if warning.contains("203.0.113.7")), "{log}");
}

#[tokio::test]
async fn trusted_load_balancer_is_not_limited() {
    let fleet = start_fleet(|settings| settings.set("http.trusted_proxies", "127.0.0.1,203.0.113.7")).await;
    assert_eq!(count_rate_limited(&fleet[0], FORWARDED_FOR, format_google_header).await, 0);
}

#[tokio::test]
async fn limited_client_logs_no_proxy_warning() {
    let fleet = start_fleet(|settings| settings).await;
    assert!(count_rate_limited(&fleet[0], FORWARDED_FOR, |_| "198.51.100.1".into()).await > 1);
    fleet[0].process().stop().await.unwrap();
    assert!(!fleet[0].log().contains("limits.per_address_rps"));
}

#[tokio::test]
async fn invalid_hop_logs_the_header_setting() {
    let fleet = start_fleet(|settings| settings).await;
    assert!(count_rate_limited(&fleet[0], FORWARDED_FOR, |_| "unknown".into()).await > 1);
    fleet[0].logs("http.client_address_header").await;
}

#[tokio::test]
async fn cloudfront_ipv6_clients_are_not_limited() {
    let fleet = start_fleet(|settings| settings.set("http.client_address_header", VIEWER_ADDRESS)).await;
    for suffix in ["1:a:b:c:d:46532", "2::1:46532", "3::1:443"] {
        assert_eq!(
            count_rate_limited(&fleet[0], VIEWER_ADDRESS, |index| format!("2001:db8:{index}:{suffix}")).await,
            0
        );
    }
}

#[tokio::test]
async fn cloudfront_port_is_not_part_of_the_address() {
    let fleet = start_fleet(|settings| settings.set("http.client_address_header", VIEWER_ADDRESS)).await;
    fleet[0].admin_put("/blocklist/addresses/2001:db8::1/128").json(json!({})).await.expect(200);
    fleet[0].get("/v1/sales/s").header(VIEWER_ADDRESS, "2001:db8::1:4711").await.refused(403, "blocked");
}
