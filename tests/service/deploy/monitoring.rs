//! The alert rules and the dashboard, against promtool and against a Prometheus that scrapes the demo.

use std::collections::BTreeSet;
use std::process::Command;

use doorbuster::sandbox::{Port, Process, Scratch};

use super::{read, shipped, succeed};
use crate::support::*;

const RULE_TESTS: &str = "tests/service/deploy/alerts.test.yml";

/// The words of `text` that start with `prefix`.
fn words(text: &str, prefix: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(prefix) && *word != prefix).map(str::to_owned).collect()
}

#[test]
fn every_alert_has_a_test_and_an_entry_in_the_runbook() {
    let (rules, runbook) = (read("config/alerts.yml"), read("docs/runbook.md"));
    let alerts = words(&rules, "Doorbuster");
    assert!(!alerts.is_empty());
    assert_eq!(alerts, words(&read(RULE_TESTS), "Doorbuster"));
    let headings: String = runbook.split_inclusive('\n').filter(|line| line.starts_with("## ")).collect();
    assert_eq!(alerts, words(&headings, "Doorbuster"));
    for alert in alerts {
        assert!(rules.contains(&format!("docs/runbook.md#{}\n", alert.to_lowercase())), "{alert} has no link");
    }
}

#[test]
fn the_docs_list_every_metric() {
    let metrics = doorbuster::telemetry::metrics().render();
    let docs = read("docs/operations.md");
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE doorbuster_")?.split(' ').next()) {
        assert!(docs.contains(&format!("`{name}")), "docs/operations.md does not list {name}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_when_it_should_and_not_before() {
    succeed(Command::new("promtool").args(["check", "rules"]).arg(shipped("config/alerts.yml")));
    succeed(Command::new("promtool").args(["test", "rules"]).arg(shipped(RULE_TESTS)));
}

/// The demo's report, once its crowd has gone and its open sale is up. A debug build's crowd takes a while.
async fn report_of(demo: &Process) -> Value {
    for _ in 0..3000 {
        let log = demo.log();
        let report = log.find("\n{").map(|start| serde_json::Deserializer::from_str(&log[start..]).into_iter().next());
        if let Some(Some(Ok(report))) = report {
            return report;
        }
        assert!(demo.is_running(), "{log}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the demo did not finish: {}", demo.log());
}

/// The values of an instant query.
async fn query(prometheus: &Api, expression: &str) -> Vec<f64> {
    let query: String = url::form_urlencoded::byte_serialize(expression.as_bytes()).collect();
    let reply = prometheus.get(&format!("/api/v1/query?query={query}")).await.expect(200);
    let series = reply["data"]["result"].as_array().unwrap();
    series.iter().map(|series| series["value"][1].as_str().unwrap().parse().unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs prometheus and promtool"]
async fn every_query_of_the_dashboard_and_the_alerts_finds_data_in_the_demo() {
    let (scratch, port) = (Scratch::new().unwrap(), Port::claim().unwrap());
    let mut demo = Settings::new().command(BINARY);
    demo.args(["demo", "--json"]);
    let demo = Process::spawn(demo, scratch.path().join("demo.log")).unwrap();
    let pages = report_of(&demo).await["pages"].take();
    assert!(pages.is_object(), "the demo left nothing running:\n{}", demo.log());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let api = Api::new(text(&pages["public_urls"][0]), text(&pages["admin_urls"][0]));

    let scraped = scratch.write("metrics", api.admin_port(reqwest::Method::GET, "/metrics").await.text).unwrap();
    succeed(Command::new("promtool").args(["check", "metrics"]).stdin(std::fs::File::open(scraped).unwrap()));

    let targets: Vec<_> =
        pages["admin_urls"].as_array().unwrap().iter().map(|url| text(url).replace("http://", "")).collect();
    let settings = json!({
        "global": {"scrape_interval": "1s"},
        "rule_files": [shipped("config/alerts.yml")],
        "scrape_configs": [{"job_name": "demo", "static_configs": [{"targets": targets}]}],
    });
    scratch.write("prometheus.yml", settings.to_string()).unwrap();
    let mut server = Command::new("prometheus");
    server.current_dir(scratch.path()).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    server.arg(format!("--web.listen-address={}", port.address()));
    let server = Process::spawn(server, scratch.path().join("prometheus.log")).unwrap();
    let prometheus = Api::new(format!("http://{}", port.address()), "");
    let is_ready = || async { prometheus.get("/-/ready").try_send().await.is_ok_and(|reply| reply.status == 200) };
    server.await_ready(is_ready).await.unwrap();
    let all_seen = async || query(&prometheus, "count(doorbuster_build_info)").await == [3.0];
    eventually("three replicas to be scraped", all_seen).await;

    // Rates need movement between two scrapes: an order that is paid, and one that expires.
    let key = text(&pages["admin_key"]);
    let body = merged(sale(2), json!({"payment_window_s": 1}));
    api.put_sale("s", body).bearer(&key).await.expect(201);
    let signer = Settings::new().set("auth.buyer_secret", text(&pages["buyer_secret"]));
    let buy = async |buyer: &str| {
        let token = succeed(signer.command(BINARY).args(["token", buyer]));
        let order = async || Some(api.buy("s", buyer).bearer(token.trim()).await).filter(|reply| reply.status <= 201);
        eventually_some("an order", order).await.id()
    };
    api.pay("s", &buy("pays").await, "reference").bearer(&key).await.expect(200);
    buy("leaves").await;

    let dashboard: Value = serde_json::from_str(&read("config/grafana-dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    for expression in targets.map(|target| text(&target["expr"])) {
        let expression = expression.replace("$job", "demo").replace("$__rate_interval", "5m").replace("$__range", "5m");
        eventually(&expression, async || query(&prometheus, &expression).await.iter().any(|value| value.is_finite()))
            .await;
    }
    for name in words(&read("config/alerts.yml"), "doorbuster_") {
        assert!(!query(&prometheus, &name).await.is_empty(), "the alerts use {name}, which no replica reports");
    }
    assert!(demo.stop().await.unwrap().success());
}
