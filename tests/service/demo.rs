//! The demo as a newcomer meets it: the crowd, a purchase by way of the stand-in shop, and Ctrl-C.

use std::net::TcpStream;

use nix::{sys::signal::kill, unistd::Pid};
use reqwest::Method;
use tokio::io::{AsyncBufReadExt, BufReader};
use url::Url;

use crate::{
    cli::{command, finish, run},
    support::*,
};

#[tokio::test]
async fn the_crowd_buys_exactly_the_stock_and_a_newcomer_can_buy_too() {
    // Installs the servers if need be, which the demo would otherwise do with its output unread.
    servers();
    let settings = Settings::new().env("DOORBUSTER_SERVERS", std::env::var("DOORBUSTER_SERVERS").unwrap_or_default());
    let mut demo = command(&settings, &["demo", "--json"]).spawn().unwrap();
    let (mut lines, mut text) = (BufReader::new(demo.stdout.take().unwrap()).lines(), String::new());
    while !text.ends_with("\n}") {
        match tokio::time::timeout(4 * PATIENCE, lines.next_line()).await.expect("the demo hangs").unwrap() {
            Some(line) => text += &format!("\n{line}"),
            None => panic!("{:#?}", finish(demo).await),
        }
    }
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(report["audit"]["ok"], true, "{report:#}");
    assert_eq!([&report["stock"]["items"][0]["total"], &report["stock"]["items"][0]["paid"]], [1000, 1000]);
    assert!(report["payments"]["abandoned"].as_u64() > Some(0), "{report:#}");

    let pages = &report["pages"];
    let page = |name: &str| pages[name].as_str().unwrap();
    let api = Api::new(pages["public_urls"][0].as_str().unwrap(), page("admin_url"));
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let shop = |method, path: &str, query: &[(&str, &str)]| {
        let url = Url::parse_with_params(&format!("{}{path}", page("stand_in_shop")), query).unwrap();
        Call::new(&browser, method, url.as_str()).header("Content-Type", "application/x-www-form-urlencoded")
    };
    let back = ("return_to", page("storefront"));
    assert!(shop(Method::GET, "/login", &[back]).await.expect(200).text.contains("Stand-in shop"));
    shop(Method::POST, "/login", &[("return_to", "https://elsewhere.example/")]).body("name=a").await.expect(400);
    api.get("/login").await.expect(404);
    let signed_in = shop(Method::POST, "/login", &[back]).body("name=%3Cb%3EAnn").await.expect(303);
    let token = signed_in.header("location").strip_prefix(&format!("{}#token=", page("storefront"))).unwrap();

    let buy = || api.post("/v1/sales/open-house/orders").bearer(token).key("k").json(cart(&[("poster", 1)]));
    let order =
        eventually_some("an order", async || Some(buy().await).filter(|reply| reply["status"] == "unpaid")).await.id();
    let checkout = [back, ("sale", "open-house"), ("order", &order)];
    assert!(shop(Method::GET, "/checkout", &checkout).await.expect(200).text.contains("&lt;b&gt;Ann"));
    shop(Method::POST, "/checkout", &checkout).await.expect(303);
    let show = ["sale", "show", "open-house", "--json", "--url", page("admin_url"), "--key", page("admin_key")];
    let stock = run(&settings, &show).await.succeeded().json()["stock"]["items"].clone();
    assert_eq!(stock.as_array().unwrap().iter().find(|item| item["id"] == "poster").unwrap()["paid"], 1);

    kill(Pid::from_raw(demo.id().unwrap() as i32), Signal::SIGINT).unwrap();
    finish(demo).await.succeeded();
    for name in ["admin_url", "redis_url", "mysql_url"] {
        let port = Url::parse(page(name)).unwrap().port().unwrap();
        eventually("the demo's servers to be gone", async || TcpStream::connect(("127.0.0.1", port)).is_err()).await;
    }
}
