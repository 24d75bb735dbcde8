//! This build opens what version 0.1.0 stored, and responds as that version did. A response may gain fields.

#[path = "../fixtures/format-1/encoding.rs"]
mod encoding;
#[path = "../fixtures/format-1/generate.rs"]
mod generate;

use std::{collections::BTreeSet, fs};

use encoding::*;
use mysql_async::prelude::Queryable;
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use crate::{cli::run, support::*};

/// The schema of format 1. A unit test pins the checksums of these migrations.
const SCHEMA: [&str; 5] = [
    include_str!("../../src/mysql/migrations/0001_sales.sql"),
    include_str!("../../src/mysql/migrations/0002_webhooks.sql"),
    include_str!("../../src/mysql/migrations/0003_entrance.sql"),
    "CREATE TABLE schema_migrations (name VARCHAR(64) NOT NULL PRIMARY KEY)",
    "DELETE FROM catalog; DELETE FROM blocklist_revision",
];

const REFUNDED_ORDER_REFERENCES: [&str; 2] = ["refunded", "written-off"];

/// `Stores::redis` takes only UTF-8, so the arguments are hex-encoded.
const CALL_WITH_HEX_ARGUMENTS: &str = "
    for index = 2, #ARGV do
      ARGV[index] = ARGV[index]:gsub('..', function(digits) return string.char(tonumber(digits, 16)) end)
    end
    return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))";

fn read_json_lines(file_name: &str) -> Vec<Value> {
    let text = fs::read_to_string(format!("{FIXTURE_DIRECTORY}/{file_name}.jsonl")).unwrap();
    assert!(!text.is_empty(), "{file_name}.jsonl is empty");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn read_fixture_rows(table: &str) -> Vec<Value> {
    read_json_lines("mysql")
        .into_iter()
        .filter(|line| line["table"] == table)
        .map(|mut line| line["row"].take())
        .collect()
}

fn decode_bytes(encoded: &Value) -> Vec<u8> {
    encoded.as_str().map_or_else(|| hex::decode(encoded["hex"].as_str().unwrap()).unwrap(), Vec::from)
}

async fn load_mysql() -> Stores {
    let stores = Stores::shared().await;
    let mut connection = stores.connection().await;
    for script in SCHEMA.into_iter().chain(["BEGIN"]) {
        connection.query_drop(script).await.unwrap();
    }
    for line in read_json_lines("mysql") {
        let row = line["row"].as_object().unwrap();
        let assignments: Vec<_> = row.keys().map(|column| format!("`{column}` = ?")).collect();
        let parameters = row.values().map(|cell| match cell {
            Value::Null => mysql_async::Value::NULL,
            Value::Number(number) => number.to_string().into(),
            encoded => decode_bytes(encoded).into(),
        });
        let insert = format!("INSERT INTO {} SET {}", line["table"].as_str().unwrap(), assignments.join(", "));
        connection.exec_drop(insert, parameters.collect::<Vec<_>>()).await.unwrap();
    }
    connection.query_drop("COMMIT").await.unwrap();
    connection.disconnect().await.unwrap();
    stores
}

async fn load_stores() -> Stores {
    let stores = load_mysql().await;
    for line in read_json_lines("redis") {
        let key = format!("{}{}", stores.prefix, line["key"].as_str().unwrap());
        let arguments = line["arguments"].as_array().unwrap();
        let hex_arguments: Vec<_> = arguments.iter().map(|argument| hex::encode(decode_bytes(argument))).collect();
        let mut command = vec!["EVAL", CALL_WITH_HEX_ARGUMENTS, "1", &key, line["command"].as_str().unwrap()];
        command.extend(hex_arguments.iter().map(String::as_str));
        stores.redis(&command).await;
    }
    stores
}

async fn start_upgraded_fleet() -> Fleet {
    Fleet::on(load_stores().await, 1, |settings| settings).await
}

async fn wait_for_audits(fleet: &Fleet) {
    for id in column(&read_fixture_rows("sales"), "id") {
        fleet.audited(id).await;
    }
}

/// The first value of `expected` that `actual` lacks or has changed. Timestamps are compared as instants.
fn find_difference(path: &str, expected: &Value, actual: Option<&Value>) -> Option<String> {
    let parse_instant = |text| OffsetDateTime::parse(text, &Rfc3339).ok();
    match (expected, actual) {
        (Value::Object(expected), Some(Value::Object(actual))) => expected
            .iter()
            .find_map(|(name, value)| find_difference(&format!("{path}/{name}"), value, actual.get(name))),
        (Value::Array(expected), Some(Value::Array(actual))) if expected.len() == actual.len() => {
            let mut elements = expected.iter().enumerate();
            elements.find_map(|(index, value)| find_difference(&format!("{path}/{index}"), value, actual.get(index)))
        }
        (Value::String(expected), Some(Value::String(actual)))
            if parse_instant(expected).is_some_and(|instant| parse_instant(actual) == Some(instant)) =>
        {
            None
        }
        (_, Some(actual)) => (expected != actual).then(|| format!("{path}: expected {expected}, got {actual}")),
        (_, None) => Some(format!("{path}: expected {expected}, but the field is missing")),
    }
}

/// Edits a recorded response as the changelog's breaking changes require. Every other difference is a regression.
fn apply_breaking_changes(request: &Value, body: &mut Value) {
    // 0.2.0: the public sale document has `stock` only with `show_stock`.
    if request["path"].as_str().unwrap().strip_prefix("/v1/sales/").is_some_and(|sale| !sale.contains('/')) {
        for item in body["items"].as_array_mut().unwrap() {
            item.as_object_mut().unwrap().remove("stock");
        }
    }
    // 0.2.0: the payment of a refunded order has the outcome `refunded`, in a notification's response and in lists.
    let is_refunded =
        |payment: &Value| REFUNDED_ORDER_REFERENCES.iter().any(|reference| payment["reference"] == *reference);
    if is_refunded(&request["body"]) {
        body["outcome"] = json!("refunded");
    }
    for list_name in ["data", "payments"] {
        let payments = body.get_mut(list_name).and_then(Value::as_array_mut).into_iter().flatten();
        payments.filter(|payment| is_refunded(payment)).for_each(|payment| payment["outcome"] = json!("refunded"));
    }
}

/// Sends the requests recorded in `responses/{name}.jsonl`, in order.
async fn assert_responses_match(api: &Api, name: &str) {
    let mut differences = Vec::new();
    for mut expected in read_json_lines(&format!("responses/{name}")) {
        let request = expected.as_object_mut().unwrap().remove("request").unwrap();
        apply_breaking_changes(&request, &mut expected["body"]);
        let response = send_request(api, &request).await;
        let actual = json!({"status": response.status, "body": response.body});
        differences.extend(
            find_difference("", &expected, Some(&actual)).map(|difference| format!("{request}\n  {difference}")),
        );
    }
    assert!(differences.is_empty(), "responses/{name}.jsonl:\n{}", differences.join("\n"));
}

/// Each fixture row of `tables` must exist, with all of its columns unchanged.
async fn assert_rows_unchanged(stores: &Stores, tables: impl IntoIterator<Item = &str>) {
    for table in tables {
        let rows = read_table(stores, table).await;
        for expected in read_fixture_rows(table) {
            let is_match =
                |row: &Value| expected.as_object().unwrap().iter().all(|(name, cell)| row.get(name) == Some(cell));
            assert!(rows.iter().any(is_match), "{table} lacks the row {expected}; it has {}", json!(rows));
        }
    }
}

#[test]
fn comparison_allows_only_added_fields() {
    let expected = json!({"list": [{"at": "2020-01-01T00:00:00Z"}], "none": null});
    let differs = |actual: Value| find_difference("", &expected, Some(&actual)).is_some();
    assert!(!differs(json!({"list": [{"at": "2020-01-01T00:00:00.000Z", "added": 1}], "none": null})));
    assert!(differs(json!({"list": [{"at": "2020-01-01T00:00:00.001Z"}], "none": null})));
    assert!(differs(json!({"list": [{"at": "2020-01-01T00:00:00Z"}, {}], "none": null})));
    assert!(differs(json!({"list": [{"at": "2020-01-01T00:00:00Z"}], "none": 0})));
    assert!(differs(json!({"list": [{"at": "2020-01-01T00:00:00Z"}]})));
}

#[tokio::test]
async fn migration_preserves_every_row() {
    let stores = load_stores().await;
    run(&stores.settings(), &["migrate"]).await.succeeded();
    assert_rows_unchanged(&stores, BTreeSet::from_iter(column(&read_json_lines("mysql"), "table"))).await;
    assert_eq!(stores.count("SELECT COUNT(*) FROM schema_migrations WHERE checksum IS NULL").await, 0);
}

/// The other tables hold cursors and counters, which move as the queued orders are written.
#[tokio::test]
async fn serving_preserves_records() {
    let fleet = start_upgraded_fleet().await;
    wait_for_audits(&fleet).await;
    let tables = ["sales", "orders", "payments", "adjustments", "events", "room_log", "blocklist"];
    assert_rows_unchanged(&fleet.stores, tables).await;
}

#[tokio::test]
async fn reads_are_unchanged() {
    let fleet = start_upgraded_fleet().await;
    wait_for_audits(&fleet).await;
    for name in ["sales", "orders", "payments", "events"] {
        assert_responses_match(&fleet[0], name).await;
    }
}

#[tokio::test]
async fn replays_are_idempotent() {
    let fleet = start_upgraded_fleet().await;
    for name in ["purchase-replays", "payment-replays", "adjustment-replays", "payments", "events"] {
        assert_responses_match(&fleet[0], name).await;
    }
}

#[tokio::test]
async fn redis_is_rebuilt_from_stored_rows() {
    let fleet = Fleet::on(load_mysql().await, 1, |settings| settings).await;
    wait_for_audits(&fleet).await;
    for name in ["orders", "purchase-replays", "tickets", "passes"] {
        assert_responses_match(&fleet[0], name).await;
    }
}

#[tokio::test]
async fn queued_orders_are_written() {
    let mut fleet = Fleet::on(load_stores().await, 1, |settings| settings.role("api")).await;
    assert_responses_match(&fleet[0], "queued").await;
    fleet.add(|settings| settings.role("worker")).await;
    fleet.audited("queue").await;
    assert_responses_match(&fleet[0], "dequeued").await;
}

#[tokio::test]
async fn tickets_keep_their_positions() {
    let fleet = start_upgraded_fleet().await;
    wait_for_audits(&fleet).await;
    assert_responses_match(&fleet[0], "tickets").await;
}

#[tokio::test]
async fn only_unspent_passes_are_accepted() {
    assert_responses_match(&start_upgraded_fleet().await[0], "passes").await;
}

#[tokio::test]
async fn blocks_are_enforced() {
    assert_responses_match(&start_upgraded_fleet().await[0], "blocks").await;
}

#[tokio::test]
async fn sale_with_non_iso_currency_sells() {
    let fleet = start_upgraded_fleet().await;
    assert_responses_match(&fleet[0], "non-iso-purchase").await;
    fleet.close("non-iso").await;
}

#[tokio::test]
async fn webhooks_resume_at_the_cursor() {
    let receiver = Receiver::start().await;
    let fleet = Fleet::on(load_stores().await, 1, |settings| settings.file(receiver.table(RECEIVER_NAME))).await;
    fleet.audited("queue").await;
    eventually("an empty webhook backlog", async || {
        let backlog = &fleet[0].admin_get("/webhooks").await["data"][0];
        backlog["pending"] == 0 && backlog["retrying"] == 0
    })
    .await;

    let retries = read_fixture_rows("webhook_retries");
    let mut expected_events = Vec::new();
    for cursor in read_fixture_rows("webhook_cursors") {
        let mut events = fleet[0].feed(cursor["sale_id"].as_str().unwrap()).await;
        events.retain(|event| {
            event["sequence"].as_u64() > cursor["position"].as_u64()
                || retries
                    .iter()
                    .any(|retry| retry["sale_id"] == event["sale"] && retry["sequence"] == event["sequence"])
        });
        expected_events.extend(events.iter().map(Value::to_string));
    }
    assert_eq!(expected_events.len(), 4, "one retry, one adjustment and two queued orders: {expected_events:?}");
    let delivered_events: BTreeSet<_> =
        receiver.deliveries().iter().map(|delivery| delivery.event.to_string()).collect();
    assert_eq!(delivered_events, BTreeSet::from_iter(expected_events));
}
