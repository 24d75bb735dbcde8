//! A receiver's 410 and `Retry-After` stop deliveries to it on every replica and in every sale, and lose no event.

use std::time::SystemTime;

use crate::support::*;

const DISABLED_GAUGE: &str = "doorbuster_webhook_receivers_disabled";

/// Two replicas and two receivers. `control` accepts everything, which shows that the workers have seen an event.
struct Fixture {
    fleet: Fleet,
    shop: Receiver,
    control: Receiver,
}

impl Fixture {
    /// Returns once `shop` has given `response` to the first event of the sale `a`. It accepts every later delivery.
    async fn start(response: Answer) -> Self {
        let (shop, control) = (Receiver::start().await, Receiver::start().await);
        shop.answer(move |_| response.clone());
        let fleet = Fleet::with(2, |settings| settings.file(shop.table("shop") + &control.table("control"))).await;
        fleet.open_sale("a", sale(5)).await;
        let fixture = Self { fleet, shop, control };
        eventually("the failure to be stored", async || fixture.get_backlog().await["retrying"] == 1).await;
        fixture.shop.answer(|_| Answer::Status(204));
        fixture
    }

    async fn get_backlog(&self) -> Value {
        self.fleet[0].listed("/webhooks", "").await.into_iter().find(|row| row["receiver"] == "shop").unwrap()
    }

    async fn create_second_sale(&self) {
        self.fleet.open_sale("b", sale(5)).await;
        self.control.awaits("b", [1]).await;
        self.fleet[0].won("b", "ann").await;
        self.control.awaits("b", [1, 2]).await;
    }

    fn replay(&self, sale: &str) -> Call {
        let body = json!({"after": 1000, "receiver": "shop"});
        self.fleet[1].admin_post(&format!("/sales/{sale}/webhooks/replay")).json(body)
    }

    async fn wait_for_gauge(&self, expected: f64) {
        for node in &self.fleet.nodes {
            eventually(DISABLED_GAUGE, async || node.metric(DISABLED_GAUGE).await == expected).await;
        }
    }

    /// Waits for the retry of the first event, and returns the time at which it was sent, in Unix seconds.
    async fn wait_for_retry(&self) -> u64 {
        self.shop.awaits("a", [1]).await;
        self.get_send_time(1)
    }

    fn get_send_time(&self, index: usize) -> u64 {
        self.shop.deliveries()[index].headers["webhook-timestamp"].to_str().unwrap().parse().unwrap()
    }
}

#[tokio::test]
async fn gone_disables_receiver() {
    let fixture = Fixture::start(Answer::Status(410)).await;
    fixture.create_second_sale().await;
    fixture.wait_for_gauge(1.0).await;
    fixture.fleet[0].logs("responded 410 and is disabled").await;
    let backlog = fixture.get_backlog().await;
    assert_eq!((&backlog["disabled"], &backlog["pending"]), (&json!(true), &json!(2)), "{backlog}");
    assert_eq!(fixture.shop.deliveries().len(), 1);
}

#[tokio::test]
async fn replay_enables_receiver() {
    let fixture = Fixture::start(Answer::Status(410)).await;
    fixture.create_second_sale().await;
    fixture.replay("a").await.expect(200);
    fixture.shop.awaits("a", [1]).await;
    fixture.shop.awaits("b", [1, 2]).await;
    assert_eq!(fixture.get_backlog().await["disabled"], false);
    fixture.wait_for_gauge(0.0).await;
}

#[tokio::test]
async fn replay_of_unknown_sale_enables_nothing() {
    let fixture = Fixture::start(Answer::Status(410)).await;
    fixture.replay("unknown").await.refused(404, "sale_not_found");
    assert_eq!(fixture.get_backlog().await["disabled"], true);
}

#[tokio::test]
async fn disabled_time_abandons_nothing() {
    let fixture = Fixture::start(Answer::Status(410)).await;
    fixture.fleet.stores.sql("UPDATE webhook_retries SET first_failed_at_ms = 0").await;
    fixture.shop.answer(|_| Answer::Status(500));
    fixture.replay("a").await.expect(200);
    eventually("a failed retry", async || fixture.shop.deliveries().len() > 1).await;
    fixture.shop.answer(|_| Answer::Status(204));
    fixture.shop.awaits("a", [1]).await;
}

#[tokio::test]
async fn retry_after_pauses_every_sale() {
    let fixture = Fixture::start(Answer::RetryAfter(429, "999999".into())).await;
    fixture.create_second_sale().await;
    assert!(fixture.get_backlog().await["retry_at"].is_string());
    assert_eq!(fixture.shop.deliveries().len(), 1);
}

#[tokio::test]
async fn retry_after_seconds_delays_retry() {
    let fixture = Fixture::start(Answer::RetryAfter(503, "5".into())).await;
    assert!(fixture.wait_for_retry().await >= fixture.get_send_time(0) + 5);
}

#[tokio::test]
async fn retry_after_date_delays_retry() {
    let fixture = Fixture::start(Answer::Status(503)).await;
    fixture.wait_for_retry().await;
    let retry_at = SystemTime::now() + Duration::from_secs(6);
    fixture.shop.answer(move |_| Answer::RetryAfter(503, httpdate::fmt_http_date(retry_at)));
    fixture.fleet[0].won("a", "ann").await;
    eventually("the suspension", async || fixture.get_backlog().await["retry_at"].is_string()).await;
    fixture.shop.answer(|_| Answer::Status(204));
    fixture.shop.awaits("a", [1, 2]).await;
    let sent_at_s = fixture.get_send_time(fixture.shop.deliveries().len() - 1);
    assert!(sent_at_s >= retry_at.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs());
}

#[tokio::test]
async fn retry_after_on_rejection_delays_one_event() {
    let fixture = Fixture::start(Answer::RetryAfter(500, "600".into())).await;
    fixture.fleet[0].won("a", "ann").await;
    fixture.shop.awaits("a", [2]).await;
    let delay_ms = fixture.fleet.stores.count("SELECT due_at_ms - first_failed_at_ms FROM webhook_retries").await;
    assert_eq!(delay_ms, 600_000);
}
