//! Describes the event feed and the webhooks.

use super::{Operation, sales::on_sale};
use crate::model::{Event, WebhookBacklog, WebhookReplay};

pub(super) const TAG: &str = "events";

const BACKLOG: &str = "What each receiver is still owed.";

pub fn list_events() -> Operation {
    on_sale(TAG, "list_events", "Read the feed")
        .explain("`after` takes the last `sequence` that you have handled.")
        .answers_in_pages::<Event>("The events, in order.")
}

pub fn get_webhooks() -> Operation {
    Operation::new(TAG, "get_webhooks", "Read the webhooks' backlog").answers_in_pages::<WebhookBacklog>(BACKLOG)
}

pub fn get_sale_webhooks() -> Operation {
    on_sale(TAG, "get_sale_webhooks", "Read one sale's webhook backlog").answers_in_pages::<WebhookBacklog>(BACKLOG)
}

pub fn replay_webhooks() -> Operation {
    on_sale(TAG, "replay_webhooks", "Send webhooks again")
        .explain("It also resumes a receiver that responded 410 or sent `Retry-After`, for every sale.")
        .body::<WebhookReplay>()
        .answers_list::<WebhookBacklog>(BACKLOG)
}

pub(super) fn delivery() -> Operation {
    Operation::new(TAG, "deliver_event", "An event, sent to the shop")
        .explain("It comes at least once, and is signed as Standard Webhooks specifies.")
        .takes("header", "webhook-id", true, "The event's `id`.")
        .takes("header", "webhook-timestamp", true, "When this attempt was sent, in Unix seconds.")
        .takes("header", "webhook-signature", true, "One signature for each of the receiver's secrets.")
        .body::<Event>()
        .answers_nothing(204, "Any 2xx takes the event. 410 disables the receiver until a replay. After any other response the event is sent again, no sooner than `Retry-After`.")
}
