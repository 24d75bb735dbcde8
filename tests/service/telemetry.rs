//! What a replica's metrics, log and spans say about what happened to it.

use reqwest::Method;

use crate::support::*;

const TRACE: &str = "5b8aa5a2d2c872e8321cf37308d69df2";
const PARENT: &str = "051581bf3cb55c13";

fn logged(node: &Node, message: &str) -> Vec<Value> {
    let log = node.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["message"] == message).collect()
}

async fn shows(node: &Node, series: &str, value: f64) {
    let series = format!("doorbuster_{series}");
    eventually(&format!("{series} to be {value}"), async || node.metric(&series).await == value).await;
}

async fn moved(node: &Node, series: &str) {
    eventually(series, async || node.metric(&format!("doorbuster_{series}")).await > 0.0).await;
}

fn spans(collector: &Receiver) -> Vec<Value> {
    let batches = collector.deliveries().into_iter().map(|sent| sent.event);
    batches.flat_map(|batch| batch["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone()).collect()
}

#[tokio::test]
async fn the_metrics_follow_a_sale() {
    let fleet = Fleet::with(1, |settings| settings.set("orders.wait_ms", 30_000)).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(2)).await;
    let order = node.buy_patiently("s", "first").await.id();
    node.buy("s", "first").await.expect(200);
    node.buy("s", "second").respond_async().await.expect(202);
    node.buy("s", "third").key("").await.expect(400);
    node.pay("s", &order, "reference").await.expect(200);
    let cached = async || {
        node.buy("s", "third").await.refused(409, "sold_out");
        node.metric("doorbuster_cache_hits_total").await > 0.0
    };
    eventually("a refusal from the cache", cached).await;

    for outcome in ["created", "replayed", "queued"] {
        shows(node, &format!("purchases_total{{outcome=\"{outcome}\"}}"), 1.0).await;
    }
    moved(node, "purchases_total{outcome=\"sold_out\"}").await;
    shows(node, "purchase_duration_seconds_count", node.metric("doorbuster_purchases_total").await).await;
    for (series, value) in [
        ("orders_written_total", 2.0),
        ("write_batch_size_sum", 2.0),
        ("payments_total{outcome=\"applied\"}", 1.0),
        ("rebuilds_total{cause=\"new\"}", 1.0),
        ("rebuilds_total", 1.0),
        ("sales_kept", 1.0),
        ("backlog_orders", 0.0),
        ("store_up{store=\"redis\"}", 1.0),
        ("store_up{store=\"mysql\"}", 1.0),
    ] {
        shows(node, series, value).await;
    }
    for series in ["reserve_batch_size_sum", "reserve_duration_seconds_sum", "write_duration_seconds_sum"] {
        moved(node, series).await;
    }
    moved(node, "command_batch_size_sum").await;
    moved(node, "cache_invalidations_total").await;

    fleet.open_sale("brief", merged(sale(1), json!({"payment_window_s": 1}))).await;
    node.buy_patiently("brief", "first").await;
    shows(node, "orders_expired_total", 1.0).await;
    moved(node, "expiry_lag_seconds_count").await;
    fleet.close("s").await;
}

#[tokio::test]
async fn made_up_sales_and_paths_add_no_series() {
    let fleet = Fleet::start(1).await;
    for n in 0..50 {
        fleet[0].buy(&format!("made-up-{n}"), &format!("made-up-{n}")).await.expect(404);
        fleet[0].get(&format!("/made-up-{n}")).await.expect(404);
    }
    shows(&fleet[0], "purchases_total{outcome=\"sale_not_found\"}", 50.0).await;
    let metrics = fleet[0].admin_port(Method::GET, "/metrics").await.text;
    assert!(!metrics.contains("made-up"));
    assert!(metrics.lines().all(|line| line.starts_with('#') || line.starts_with("doorbuster_")), "{metrics}");
}

#[tokio::test]
async fn the_backlog_and_its_age_show_while_mysql_is_away() {
    let stores = Stores::shared().await;
    let proxy = Proxy::to(stores.mysql.port()).await;
    let url = stores.mysql_url_via(&proxy);
    let fleet = Fleet::on(stores, 1, |settings| settings.set("mysql.url", url)).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    node.buy_patiently("s", "before").await;
    shows(node, "backlog_orders", 0.0).await;

    proxy.refuse();
    for buyer in ["a", "b", "c"] {
        node.buy("s", buyer).respond_async().await.expect(202);
    }
    shows(node, "backlog_orders", 3.0).await;
    eventually("the backlog to age", async || node.metric("doorbuster_backlog_age_seconds").await > 1.0).await;
    shows(node, "store_up{store=\"mysql\"}", 0.0).await;

    proxy.heal();
    shows(node, "backlog_orders", 0.0).await;
    shows(node, "backlog_age_seconds", 0.0).await;
    fleet.close("s").await;
}

#[tokio::test]
async fn a_failed_request_is_logged_and_exported_in_its_callers_trace_and_a_flood_of_them_is_not() {
    let (stores, collector) = (Stores::shared().await, Receiver::start().await);
    let proxy = Proxy::to(stores.redis.port()).await;
    let fleet = Fleet::on(stores, 1, |settings| {
        settings
            .set("redis.url", proxy.redis_url())
            .set("telemetry.otlp_url", &collector.url)
            .set("log.slow_ms", 60_000)
    })
    .await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    let fine = node.buy("s", "fine").header("x-request-id", "from-the-balancer").await;
    assert_eq!(fine.header("x-request-id"), "from-the-balancer");
    node.buy_patiently("s", "fine").await;

    proxy.refuse();
    let failed = node.buy("s", "failed").header("traceparent", &format!("00-{TRACE}-{PARENT}-01")).await.expect(503);
    let line = logged(node, "failed request").into_iter().find(|line| line["trace_id"] == TRACE).unwrap();
    assert_eq!(line["request_id"], failed.header("x-request-id"));
    assert_eq!((&line["route"], &line["sale"]), (&json!("/v1/sales/{sale}/orders"), &json!("s")));
    assert_eq!((&line["status"], &line["detail"]), (&json!(503), &failed["detail"]));

    let exported = async || spans(&collector).into_iter().find(|span| span["traceId"] == TRACE);
    let span = eventually_some("the request's span", exported).await;
    assert_eq!((&span["parentSpanId"], &span["name"]), (&json!(PARENT), &json!("POST /v1/sales/{sale}/orders")));
    assert_eq!((&span["kind"], &span["status"]["code"]), (&json!(2), &json!(2)));
    let names: Vec<_> = spans(&collector).into_iter().map(|span| span["name"].clone()).collect();
    assert!(names.contains(&json!("keeper write")) && names.contains(&json!("keeper rebuild")), "{names:?}");

    let (before, start) = (logged(node, "failed request").len() as u64, std::time::Instant::now());
    assert!(fleet.crowd("s", 0..300).await.iter().all(|reply| reply.status == 503));
    assert!(logged(node, "failed request").len() as u64 - before <= 10 * (start.elapsed().as_secs() + 2));
    assert!(logged(node, "slow request").is_empty());

    proxy.heal();
    fleet.audited("s").await;
}

#[tokio::test]
async fn a_slow_request_is_logged_without_its_secrets_and_a_hung_collector_stops_nothing() {
    let collector = Receiver::start().await;
    collector.answer(|_| Answer::Hang);
    let fleet =
        Fleet::with(1, |settings| settings.set("log.slow_ms", 0).set("telemetry.otlp_url", &collector.url)).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(5)).await;
    let line = eventually_some("a request to be logged", async || {
        let reply = node.get("/v1/sales/s/orders?after=private").buyer("private").header("x-request-id", "mine").await;
        assert_eq!(reply.header("x-request-id"), "mine");
        logged(node, "slow request").into_iter().find(|line| line["request_id"] == "mine")
    });
    assert_eq!(line.await["method"], "GET");

    shows(node, "store_up{store=\"otlp\"}", 0.0).await;
    fleet.close("s").await;
    assert!(node.process().stop().await.unwrap().success());
    let log = node.log();
    assert!(["private", "url-secret", "eyJ", ADMIN_KEY].iter().all(|secret| !log.contains(secret)), "{log}");
}
