//! A replica's one subscription. Pub/sub loses messages, so each is only a hint, and every possible loss is reported.

use std::{convert::Infallible, time::Duration};

use fred::{
    prelude::{ClientLike, Error, EventInterface, PubsubInterface},
    types::Message,
};
use tokio::time::{Instant, sleep};

use super::{CALL_TIMEOUT, Redis, backoff::Backoff, link::within};
use crate::telemetry::Health;

/// A socket can stay open and carry nothing. Together these notice that within a second.
const PING_EVERY: Duration = Duration::from_millis(250);
const PING_TIMEOUT: Duration = Duration::from_millis(700);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub enum Signal<'a> {
    /// `<sale>/<item>`: the item's stock hit zero or came back, or the sale changed.
    Stock(&'a str),
    /// This sale's queue is no longer empty.
    Queued(&'a str),
    /// MySQL has committed these orders of ours as unpaid. [`super::Stored::read`] reads them.
    Stored(&'a [u8]),
    /// Messages may have been missed.
    Gap,
}

impl Redis {
    /// Hears signals until it is dropped, connecting again whenever it must.
    pub async fn listen(&self, hear: impl Fn(Signal) + Sync) -> Infallible {
        let health = Health::new("redis_subscriber");
        let mut backoff = Backoff::new(PING_EVERY..=MAX_RECONNECT_DELAY);
        loop {
            let Err(error) = self.listen_once(&hear, &health).await;
            if health.is_up() {
                backoff.reset();
            }
            health.failed(error.details());
            let retry_at = Instant::now() + backoff.next_delay();
            while let Some(remaining) = retry_at.checked_duration_since(Instant::now()) {
                hear(Signal::Gap);
                sleep(remaining.min(PING_EVERY)).await;
            }
        }
    }

    async fn listen_once(&self, hear: &(impl Fn(Signal) + Sync), health: &Health) -> Result<Infallible, Error> {
        let keys = &self.0.keys;
        let connection = self.0.topology.subscriber().await?;
        let client = &connection.client;
        let mut messages = client.message_rx();
        let channels = vec![keys.stock_channel.clone(), keys.wake_channel.clone(), keys.stored_channel(&self.0.origin)];
        let ping = || within(PING_TIMEOUT, client.ping::<()>(None));
        let watch = async {
            within(CALL_TIMEOUT, client.subscribe(channels)).await?;
            // `subscribe` returns before Redis has confirmed, and the ping's answer comes after.
            ping().await?;
            health.ok();
            hear(Signal::Gap);
            loop {
                sleep(PING_EVERY).await;
                ping().await?;
            }
        };
        let receive = async {
            loop {
                match messages.recv().await {
                    Ok(message) => hear(self.signal(&message)),
                    Err(_) => hear(Signal::Gap),
                }
            }
        };
        tokio::select! {
            ended = connection.run(watch) => ended,
            never = receive => never,
        }
    }

    fn signal<'a>(&self, message: &'a Message) -> Signal<'a> {
        let bytes = message.value.as_bytes().unwrap_or_default();
        let text = || str::from_utf8(bytes).unwrap_or_default();
        if *message.channel == *self.0.keys.stock_channel {
            Signal::Stock(text())
        } else if *message.channel == *self.0.keys.wake_channel {
            Signal::Queued(text())
        } else {
            Signal::Stored(bytes)
        }
    }
}
