//! The entrance: addresses, rate limits, the blocklist, bodies and CORS.

use std::{net::Ipv6Addr, ops::Range, time::Instant};

use futures_util::future::join_all;
use reqwest::Method;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

const SHOP: &str = "https://shop.example";

fn from(call: Call, forwarded: &str) -> Call {
    call.header("x-forwarded-for", forwarded)
}

/// Sends 40 requests at once against a limit of one a second, and checks that only the burst and the refill get by.
async fn assert_limited(call: impl Fn(usize) -> Call) {
    let start = Instant::now();
    let replies = join_all((0..40).map(|n| call(n).into_future())).await;
    let limited: Vec<_> = replies.iter().filter(|reply| reply.status == 429).collect();
    let allowed = replies.len() - limited.len();
    assert!((2..=3 + start.elapsed().as_secs() as usize).contains(&allowed), "{allowed} were allowed");
    assert!(limited.iter().all(|reply| reply.code() == "rate_limited" && reply.header("retry-after") == "1"));
}

#[tokio::test]
async fn a_crowd_behind_a_proxy_passes_and_a_client_that_forges_the_header_is_limited() {
    let fleet = Fleet::with(1, |settings| settings.set("limits.per_address_rps", 1)).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(100)).await;

    let mut won = 0;
    for group in (0..1000).collect::<Vec<_>>().chunks(50) {
        let buy = |n: &usize| from(node.buy("s", &format!("buyer-{n}")), &format!("198.18.{}.{}", n / 250, n % 250));
        for reply in join_all(group.iter().map(|n| buy(n).into_future())).await {
            assert!(reply.status == 201 || reply.code() == "sold_out", "{reply:?}");
            won += usize::from(reply.status == 201);
        }
    }
    assert_eq!(won, 100);

    assert_limited(|n| from(node.buy("s", "forger"), &format!("198.51.100.{n}, 203.0.113.9, 10.0.0.1"))).await;
    assert_limited(|n| from(node.buy("s", "hopper"), &format!("2001:db8:0:1::{n}"))).await;
    from(node.buy("s", "neighbour"), "2001:db8:0:2::1").await.refused(409, "sold_out");
    from(node.get("/healthz"), "203.0.113.9").await.expect(200);
    fleet.close("s").await;
}

#[tokio::test]
async fn only_the_configured_header_of_a_trusted_peer_is_believed() {
    let mut fleet = Fleet::with(1, |settings| {
        settings.set("limits.per_address_rps", 1).set("http.client_address_header", "CF-Connecting-IP")
    })
    .await;
    fleet.open_sale("s", sale(0)).await;
    let through_cdn = |n| from(fleet[0].buy("s", "ann"), &format!("198.51.100.{n}"));
    assert_limited(|n| through_cdn(n).header("cf-connecting-ip", "203.0.113.9")).await;

    let direct = fleet.add(|settings| settings.set("http.trusted_proxies", "192.0.2.1")).await;
    assert_limited(|n| direct.buy("s", "ann").header("cf-connecting-ip", &format!("203.0.113.{n}"))).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_buyer_is_limited_from_every_address_but_not_by_someone_who_forges_their_token() {
    let fleet = Fleet::with(1, |settings| settings.set("limits.per_buyer_rps", 1)).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    assert_limited(|n| from(node.buy("s", "ann"), &format!("203.0.113.{n}"))).await;

    let (bob, other) = (token("bob"), token("other"));
    let forged = format!("{}.{}", bob.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
    for _ in 0..10 {
        node.buy("s", "").bearer(&forged).await.refused(401, "unauthenticated");
    }
    node.buy("s", "bob").await.expect(201);
    fleet.close("s").await;
}

#[tokio::test]
async fn sold_out_answers_do_not_use_up_the_total() {
    let fleet = Fleet::with(1, |settings| settings.set("limits.total_rps", 1).set("cache.refresh_ms", 60_000)).await;
    let node = &fleet[0];
    fleet.open_sale("gone", sale(0)).await;
    fleet.open_sale("s", sale(50)).await;
    eventually("the sell-out to be known", async || {
        node.buy("gone", "ann").await;
        node.metric("doorbuster_cache_hits_total").await > 0.0
    })
    .await;
    for reply in fleet.crowd("gone", 0..200).await {
        reply.refused(409, "sold_out");
    }
    assert_limited(|n| node.buy("s", &format!("buyer-{n}"))).await;
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_block_holds_on_every_replica_until_it_is_lifted() {
    let fleet = Fleet::with(2, |settings| settings.set("cache.refresh_ms", 60_000)).await;
    let (a, b) = (&fleet[0], &fleet[1]);
    fleet.open_sale("s", sale(5)).await;
    let orders = |node: &Node, buyer, address| from(node.get("/v1/sales/s/orders").buyer(buyer), address);

    let range = a.admin_put("/blocklist/addresses/203.0.113.77/24").json(json!({"reason": "bots"})).await.expect(200);
    assert_eq!((&range["value"], &range["reason"]), (&json!("203.0.113.0/24"), &json!("bots")));
    a.admin_put("/blocklist/addresses/2001:db8::%2F32").await.expect(200);
    a.admin_put("/blocklist/buyers/Mal%2F'%20%25").await.expect(200);
    let blocked = [("ann", "203.0.113.9"), ("ann", "2001:db8:5::1"), ("Mal/' %", "198.51.100.1")];
    for (buyer, address) in blocked {
        from(a.buy("s", buyer), address).await.refused(403, "blocked");
        eventually("the other replica to block", async || orders(b, buyer, address).await.code() == "blocked").await;
    }
    orders(b, "mal/' %", "203.0.114.9").await.expect(200);

    b.restart().await;
    orders(b, "ann", "203.0.113.9").await.refused(403, "blocked");
    let first = b.admin_get("/blocklist/addresses?limit=1").bearer(READ_KEY).await.expect(200);
    assert_eq!(first["data"][0]["value"], "2001:db8::/32");
    let after = first["next"].as_str().unwrap();
    let rest = b.admin_get(&format!("/blocklist/addresses?after={after}")).await.expect(200);
    assert_eq!(rest.body, json!({"data": [range.body], "next": null}));
    assert_eq!(b.admin_get("/blocklist/addresses/203.0.113.0%2F24").await.expect(200).body, range.body);

    for path in ["addresses/203.0.113.0/24", "addresses/2001:DB8::/32", "buyers/Mal%2F'%20%25"] {
        let path = format!("/blocklist/{path}");
        b.admin_delete(&path).bearer(SHOP_KEY).await.refused(403, "forbidden");
        b.admin_delete(&path).await.expect(204);
        b.admin_delete(&path).await.expect(204);
        a.admin_get(&path).await.refused(404, "block_not_found");
    }
    for (buyer, address) in blocked {
        eventually("the block to be lifted", async || orders(a, buyer, address).await.status == 200).await;
    }
    a.admin_put("/blocklist/addresses/203.0.113.256").await.refused(400, "invalid_request");
    fleet.close("s").await;
}

fn purchase_head(length: usize) -> String {
    let headers =
        format!("x-forwarded-for: 203.0.113.9\r\nidempotency-key: k\r\nauthorization: Bearer {}", token("ann"));
    format!("POST /v1/sales/s/orders HTTP/1.1\r\nhost: shop\r\n{headers}\r\ncontent-length: {length}\r\n\r\n")
}

/// One answer whose body is a JSON object, or what came before the connection closed.
async fn read_answer(socket: &mut TcpStream) -> String {
    let mut answer = Vec::new();
    while !answer.ends_with(b"}") {
        let read = tokio::time::timeout(PATIENCE, socket.read_buf(&mut answer)).await.expect("an answer or a close");
        if read.is_err() || read.is_ok_and(|bytes| bytes == 0) {
            break;
        }
    }
    String::from_utf8(answer).unwrap()
}

#[tokio::test]
async fn a_refusal_leaves_the_connection_open_and_a_slow_or_large_body_is_cut_off() {
    let fleet = Fleet::with(1, |settings| settings.set("limits.per_address_rps", 1)).await;
    fleet.open_sale("s", sale(0)).await;
    let connect = async || TcpStream::connect(fleet[0].replica.address()).await.unwrap();
    let body = cart(&[("item", 1)]).to_string();

    let (mut socket, mut limited) = (connect().await, 0);
    while limited < 3 {
        // Apart, as a refusal that did not wait for the body would close the connection.
        socket.write_all(purchase_head(body.len()).as_bytes()).await.unwrap();
        socket.write_all(body.as_bytes()).await.unwrap();
        let answer = read_answer(&mut socket).await;
        assert!(answer.contains("sold_out") || answer.contains("rate_limited"), "{answer}");
        limited += usize::from(answer.starts_with("HTTP/1.1 429"));
    }

    for (length, status) in [(1 << 30, "413"), (body.len(), "408")] {
        let mut socket = connect().await;
        socket.write_all(purchase_head(length).replace("203.0.113.9", "10.0.0.1").as_bytes()).await.unwrap();
        socket.write_all(b"{").await.unwrap();
        let answer = read_answer(&mut socket).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
        assert_eq!(read_answer(&mut socket).await, "", "the connection is closed");
    }
    fleet.audited("s").await;
}

fn resident_kib(node: &Node) -> u64 {
    let pid = node.process().pid().to_string();
    let ps = std::process::Command::new("ps").args(["-o", "rss=", "-p", &pid]).output().expect("ps");
    String::from_utf8(ps.stdout).unwrap().trim().parse().unwrap()
}

/// Each stranger has an address and a long id of their own, asks for a made-up sale, and then shows a good token.
async fn visit_as_strangers(node: &Node, strangers: Range<u32>) {
    let mut socket = TcpStream::connect(node.replica.address()).await.unwrap();
    for group in Vec::from_iter(strangers).chunks(50) {
        let requests = group.iter().map(|n| {
            let address = Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(*n) << 64);
            let head = format!("HTTP/1.1\r\nhost: shop\r\nx-forwarded-for: {address}\r\n");
            let login = format!("authorization: Bearer {}\r\n", token(&format!("{n:0255}")));
            format!("GET /v1/sales/{n:064} {head}\r\nGET /v1/sales/s/room {head}{login}\r\n")
        });
        socket.write_all(requests.collect::<String>().as_bytes()).await.unwrap();
        let mut answers = String::new();
        while answers.matches('}').count() < 2 * group.len() {
            let more = read_answer(&mut socket).await;
            assert!(!more.is_empty(), "the connection closed after {answers}");
            answers += &more;
        }
        let counts = ["sale_not_found", "ticket: is missing"].map(|refusal| answers.matches(refusal).count());
        assert_eq!(counts, [group.len(); 2], "{answers}");
    }
}

#[tokio::test]
async fn distinct_addresses_buyers_and_made_up_sales_leave_nothing_in_memory() {
    const WARM: u32 = 1_000;
    const STRANGERS: u32 = 20_000;
    let fleet = Fleet::with(1, |s| s.set("limits.per_address_rps", 200).set("limits.per_buyer_rps", 10)).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(1)).await;
    visit_as_strangers(node, 0..WARM).await;
    let before = resident_kib(node);
    visit_as_strangers(node, WARM..WARM + STRANGERS).await;
    // Keeping the buyers' ids alone would take 5 MB. The allocator may grow by one huge page of 2 MiB.
    let grown = resident_kib(node).saturating_sub(before);
    assert!(grown < 3 * 1024, "memory grew by {grown} KiB");
    fleet.close("s").await;
}

#[tokio::test]
async fn listed_origins_can_read_every_answer_and_others_none() {
    let fleet = Fleet::with(1, |settings| settings.set("http.cors_origins", SHOP)).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(1)).await;
    node.admin_put("/blocklist/addresses/203.0.113.9").await.expect(200);

    let preflight = |origin| {
        let call = node.request(Method::OPTIONS, "/v1/sales/s/orders").header("origin", origin);
        from(call.header("access-control-request-method", "POST"), "203.0.113.9")
    };
    let allowed = preflight(SHOP).await.expect(204);
    assert_eq!(allowed.header("access-control-allow-origin"), SHOP);
    for header in ["Authorization", "Content-Type", "Idempotency-Key", "Purchase-Pass", "Prefer"] {
        assert!(allowed.header("access-control-allow-headers").contains(header), "{header}");
    }
    assert_eq!(preflight("https://other.example").await.header("access-control-allow-origin"), "");

    for (status, call) in [
        (401, node.buy("s", "ann").bearer("nonsense")),
        (201, node.buy("s", "ann")),
        (409, node.buy("s", "bob")),
        (403, from(node.buy("s", "bob"), "203.0.113.9")),
        (400, node.buy("s", "bob").body("{")),
        (404, node.get("/v1/nothing")),
        (200, node.get("/v1/sales/s")),
    ] {
        let reply = call.header("origin", SHOP).await.expect(status);
        assert_eq!(reply.header("access-control-allow-origin"), SHOP, "{reply:?}");
        assert!(reply.header("access-control-expose-headers").contains("Retry-After"));
    }

    // A cache must not hand this copy, which has no CORS headers, to the shop's page.
    let plain = node.get("/v1/sales/s").await;
    assert_eq!((plain.header("access-control-allow-origin"), plain.header("vary")), ("", "Origin"));
    let other = node.get("/v1/sales/s").header("origin", "https://other.example").await;
    assert_eq!(other.header("access-control-allow-origin"), "");
    assert_eq!(node.admin_get("/sales/s").header("origin", SHOP).await.header("access-control-allow-origin"), "");
    fleet.close("s").await;
}
