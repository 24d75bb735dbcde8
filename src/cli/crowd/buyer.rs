//! One buyer of the crowd. They behave as a good client does: one key, `Retry-After` honoured, jitter.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;
use rand::{RngExt, rngs::StdRng};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout_at},
};

use super::{
    Answers, Entrance, Scene, Wave,
    tally::{Ending, Miss},
};
use crate::{
    client::{Bill, Error, Public, Purchase},
    model::{
        Access, BuyerId, CartLine, Code, ItemId, Notice, PaymentOutcome, PurchaseBody, RoomState, Status, Timestamp,
    },
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// After stock has come back, a replica that missed the message may refuse even a winner for this long (P6).
const STALE_FLAG: Duration = Duration::from_secs(1);
const TOKEN_LIFE: Duration = Duration::from_secs(24 * 3600);
const ADDRESS: &str = r#"{"formatted": "Made up for a rehearsal"}"#;

/// What a buyer does if they win. It is drawn on arrival, so that a seed gives the same crowd whoever wins.
#[derive(Clone, Copy)]
pub struct Habit {
    /// Sends the purchase again through another address, as if its answer had been lost.
    retries: bool,
    pays: Pays,
}

#[derive(Clone, Copy)]
enum Pays {
    /// After this part of the payment window.
    InTime(f64),
    /// This long after the deadline.
    Late(Duration),
    Never,
}

impl Habit {
    pub fn draw(random: &mut StdRng, wave: Wave) -> Self {
        let pays = match random.random_range(0..100) {
            roll if roll < wave.abandon => Pays::Never,
            roll if roll < wave.abandon + wave.pay_late => {
                Pays::Late(Duration::from_millis(random.random_range(1000..4000)))
            }
            _ => Pays::InTime(random.random_range(0.0..0.3)),
        };
        Self { retries: random.random_ratio(1, 5), pays }
    }
}

pub struct Shopper {
    scene: Arc<Scene>,
    number: u32,
    id: BuyerId,
    token: String,
    body: PurchaseBody,
}

/// An order that MySQL has, and the pass that it spent.
pub struct Won(Bill, Option<String>);

impl Shopper {
    pub fn new(scene: Arc<Scene>, number: u32, item: ItemId) -> Result<Self> {
        // Named after the sale, so that no real buyer's rate limit or block is touched.
        let id: BuyerId = format!("{}-buyer-{number}", scene.sale.id).parse()?;
        let (token, buyer) = match &scene.entrance {
            Entrance::Public(_, signer) => (signer.sign(&id.clone().into(), Timestamp::now() + TOKEN_LIFE), None),
            Entrance::BackEnd => (String::new(), Some(id.clone())),
        };
        let address = scene.sale.spec.require_address.then(|| serde_json::from_str(ADDRESS)).transpose()?;
        let items = [CartLine { item, quantity: NonZeroU32::MIN }].into();
        Ok(Self {
            scene,
            number,
            id,
            token,
            body: PurchaseBody { items, expected_amount: None, address, metadata: None, buyer },
        })
    }

    /// Goes on until there is a final answer or patience ends, and records which.
    pub async fn buy(&self, due: Instant, answers: &Mutex<Answers>) -> Option<Won> {
        let mut last = None;
        let mut missed = |miss| {
            answers.lock().retried(miss);
            last = Some(miss);
        };
        let mut since = due;
        let attempt = async {
            let pass = self.get_pass(&mut missed).await?;
            if pass.is_some() {
                since = Instant::now();
            }
            Ok(Won(self.order(0, pass.as_deref(), &mut missed).await?, pass))
        };
        let result = timeout_at(due + self.scene.patience, attempt).await.unwrap_or(Err(match last {
            Some(Miss::InLine) => Ending::LeftTheLine,
            _ => Ending::GaveUp,
        }));
        answers.lock().ended(result.as_ref().map_or_else(|ending| *ending, |_| Ending::Ordered), since.elapsed());
        result.ok()
    }

    pub async fn follow_up(&self, Won(bill, pass): Won, habit: Habit) {
        let (scene, ordered_at) = (&self.scene, Instant::now());
        if habit.retries {
            let again = timeout_at(ordered_at + scene.patience, self.order_again(pass.as_deref())).await;
            scene.payments.lock().retried(again.ok().and_then(Result::ok).map(|again| again.id == bill.id));
        }
        let due = match habit.pays {
            Pays::InTime(part) => ordered_at + scene.payment_window().mul_f64(part),
            Pays::Late(by) => ordered_at + scene.payment_window() + by,
            Pays::Never => return scene.payments.lock().abandoned += 1,
        };
        tokio::time::sleep_until(due).await;
        let outcome = timeout_at(Instant::now() + scene.patience, self.pay(&bill)).await.unwrap_or(Err(Ending::GaveUp));
        scene.payments.lock().paid(outcome, matches!(habit.pays, Pays::Late(_)));
    }

    async fn get_pass(&self, missed: &mut impl FnMut(Miss)) -> Result<Option<String>, Ending> {
        let (scene, sale) = (&self.scene, &self.scene.sale);
        match (sale.spec.access, self.door(0)) {
            (Access::Open, _) => Ok(None),
            (Access::Room, Some(door)) => self.wait_in_line(door, missed).await.map(Some),
            _ => {
                persist(&scene.shop_connections, missed, || scene.admin.issue_pass(&sale.id, &self.id)).await.map(Some)
            }
        }
    }

    async fn wait_in_line(&self, door: &Public, missed: &mut impl FnMut(Miss)) -> Result<String, Ending> {
        let mut ticket = None;
        loop {
            let ask = || door.queue(&self.scene.sale.id, &self.token, &self.body.items[0].item, ticket.as_deref());
            let (status, wait) = persist(&self.scene.connections, missed, ask).await?;
            match (status.state, status.pass) {
                (RoomState::Admitted, Some(pass)) => return Ok(pass),
                (RoomState::Closed, _) => return Err(Ending::LineClosed),
                (RoomState::Lapsed, _) => ticket = None,
                _ => ticket = status.ticket,
            }
            missed(Miss::InLine);
            pause(wait).await;
        }
    }

    /// A queued order is provisional, so the purchase is sent again until it is stored or has failed.
    async fn order(&self, shift: usize, pass: Option<&str>, missed: &mut impl FnMut(Miss)) -> Result<Bill, Ending> {
        let (scene, purchase) = (&self.scene, Purchase { key: &self.id, pass, body: &self.body });
        let send = || async {
            match self.door(shift) {
                Some(door) => door.buy(&scene.sale.id, &self.token, purchase).await,
                None => scene.admin.buy(&scene.sale.id, purchase).await,
            }
        };
        loop {
            let bill = persist(&scene.connections, missed, send).await?;
            match bill.status {
                Status::Queued => missed(Miss::Queued),
                Status::Failed => return Err(Ending::Refused(Code::OrderFailed)),
                _ => return Ok(bill),
            }
            pause(Some(Duration::from_secs(1))).await;
        }
    }

    async fn order_again(&self, pass: Option<&str>) -> Result<Bill, Ending> {
        let flags_lapsed = Instant::now() + STALE_FLAG;
        loop {
            let sent = Instant::now();
            match self.order(1, pass, &mut drop).await {
                Err(Ending::Refused(Code::SoldOut)) if sent < flags_lapsed => pause(None).await,
                result => return result,
            }
        }
    }

    async fn pay(&self, bill: &Bill) -> Result<PaymentOutcome, Ending> {
        let (scene, reference) = (&self.scene, format!("crowd-{}", bill.id).parse().expect("it is short enough"));
        let (amount, currency) = (bill.amount, bill.currency.clone());
        let notice = Notice { reference, amount, currency, discount: None, subtotal: Some(amount), address: None };
        let send = || scene.admin.pay(&scene.sale.id, bill.id, &notice);
        persist(&scene.shop_connections, &mut drop, send).await.map(|paid| paid.outcome)
    }

    fn door(&self, shift: usize) -> Option<&Public> {
        let Entrance::Public(doors, _) = &self.scene.entrance else { return None };
        doors.get((self.number as usize + shift) % doors.len())
    }
}

/// Repeats a request for as long as its error is passing. The caller bounds the time.
async fn persist<T, F: Future<Output = Result<T, Error>>>(
    connections: &Semaphore,
    missed: &mut impl FnMut(Miss),
    request: impl Fn() -> F,
) -> Result<T, Ending> {
    loop {
        let connection = connections.acquire().await;
        // Boxed, so that the many buyers who are only waiting do not each hold room for a request.
        let error = match Box::pin(request()).await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        drop(connection);
        if !error.is_passing() {
            return Err(error.code().map_or(Ending::NotUnderstood, Ending::Refused));
        }
        missed(error.code().map_or(Miss::NoAnswer, Miss::Refused));
        pause(if let Error::Refused { retry_after, .. } = error { retry_after } else { None }).await;
    }
}

async fn pause(asked: Option<Duration>) {
    sleep(asked.unwrap_or_default().max(SHORTEST_PAUSE).mul_f64(rand::random_range(1.0..1.25))).await;
}
