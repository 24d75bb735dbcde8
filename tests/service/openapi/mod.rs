//! The OpenAPI document: served, printed, and true of the running service, as schemathesis finds.

mod admin_routes;
mod clients;

use std::{collections::BTreeSet, process::Command};

use doorbuster::sandbox::{Process, Scratch};
use reqwest::Method;

use crate::{cli::run, support::*};

const NEEDS: &str = "this test needs schemathesis on PATH: pip install 'schemathesis==4.32.*'";
const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/schemathesis.toml");

#[tokio::test]
async fn the_admin_port_serves_what_the_command_prints() {
    let fleet = Fleet::start(1).await;
    let printed = run(&Settings::new(), &["openapi"]).await.succeeded().json();
    let served = fleet[0].admin_port(Method::GET, "/openapi.json").await.expect(200);
    assert_eq!(served.header("content-type"), "application/json");
    assert_eq!(served.text.parse::<Value>().unwrap(), printed);
    assert_eq!(printed["paths"]["/admin/v1/sales/{sale}/pause"]["post"]["security"], json!([{"admin_key": []}]));
    fleet[0].get("/openapi.json").await.expect(404);
}

#[tokio::test]
#[ignore = "needs schemathesis"]
async fn every_route_answers_as_the_document_says() {
    let receiver = Receiver::start().await;
    let fleet = Fleet::with(1, |settings| settings.set("limits.per_buyer_rps", 0).file(receiver.table("shop"))).await;
    let (api, variables) = (&fleet[0].api, furnish(&fleet).await);
    let buyer = token("ann");
    let (mut answered, by_admin) = tokio::join!(
        schemathesis(api, &api.url, "--include-tag=buyers", &buyer, &variables),
        schemathesis(api, &api.admin_url, "--exclude-tag=buyers", ADMIN_KEY, &variables),
    );
    answered.extend(by_admin);

    // A route that only ever refused would pass without its answer's schema having been tried.
    let document = api.admin_port(Method::GET, "/openapi.json").await;
    let mut untried = Vec::new();
    // Schemathesis leaves out the route from which it has the document.
    for (path, methods) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| *path != "/openapi.json") {
        let routes = methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase()));
        untried.extend(routes.filter(|route| !answered.iter().any(|request| is_of(route, request))));
    }
    assert_eq!(untried, [""; 0], "these never succeeded; give them what they need in {SETTINGS}");
    fleet.audited("spring").await;
}

/// Makes what the settings name, and gives their variables.
async fn furnish(fleet: &Fleet) -> Vec<(&'static str, String)> {
    let api = &fleet[0];
    let body = merged(sale(0), json!({"limit_per_buyer": 100, "items": [item("red-42", 800), item("item", 3)]}));
    for id in ["spring", "edited", "unused"] {
        fleet.open_sale(id, body.clone()).await;
    }
    fleet.open_sale("room", merged(body, json!({"access": "room"}))).await;
    let mut variables = Vec::new();
    for name in ["PAID", "UNPAID", "UNWANTED"] {
        variables.push((name, api.wins_soon("spring", "ann", name).await));
    }
    for reference in ["first", "second"] {
        api.pay("spring", &variables[0].1, reference).await.expect(200);
    }
    api.restock("spring", "item", 1).await.expect(200);
    api.admin_put("/blocklist/buyers/reseller").await.expect(200);
    let join = || api.post("/v1/sales/room/room").buyer("ann").json(json!({"item": "item"}));
    let ticket = eventually_some("a ticket", async || join().await["ticket"].as_str().map(str::to_owned)).await;
    variables.push(("TICKET", ticket));
    variables
}

/// Runs it against one port, and gives the requests that succeeded, as `METHOD /path`.
async fn schemathesis(
    api: &Api,
    port: &str,
    routes: &str,
    credential: &str,
    variables: &[(&str, String)],
) -> BTreeSet<String> {
    let scratch = Scratch::new().unwrap();
    let mut command = Command::new(which::which("schemathesis").expect(NEEDS));
    command.args(["--config-file", SETTINGS, "run", &format!("{}/openapi.json", api.admin_url), "--url", port, routes]);
    command.args(["--report-har-path", "requests.har", "--max-redirects", "0"]).current_dir(scratch.path());
    command.envs(variables.iter().cloned()).env("CREDENTIAL", credential).env("no_proxy", "*");
    let process = Process::spawn(command, scratch.path().join("schemathesis.log")).unwrap();
    let status = process.wait(10 * PATIENCE).await;
    println!("{}", process.log());
    assert!(status.unwrap().success());

    let archive: Value = std::fs::read_to_string(scratch.path().join("requests.har")).unwrap().parse().unwrap();
    let succeeded = |entry: &&Value| (200..300).contains(&entry["response"]["status"].as_i64().unwrap());
    let entries = archive["log"]["entries"].as_array().unwrap().iter().filter(succeeded);
    let line = |request: &Value| {
        let url: url::Url = request["url"].as_str().unwrap().parse().unwrap();
        format!("{} {}", request["method"].as_str().unwrap(), url.path())
    };
    entries.map(|entry| line(&entry["request"])).collect()
}

fn is_of(route: &str, request: &str) -> bool {
    let (pattern, given) = (route.split('/'), request.split('/'));
    pattern.clone().count() == given.clone().count()
        && pattern.zip(given).all(|(expected, segment)| expected == segment || expected.starts_with('{'))
}
