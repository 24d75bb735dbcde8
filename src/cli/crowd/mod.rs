//! A crowd of made-up buyers, for `rehearse` and the demo.
//!
//! It is an open loop: buyers arrive by the clock, however slowly they are served, and each one's wait counts from
//! when they were due. So a slow deployment shows as latency and cannot hide by slowing the crowd down.

mod buyer;
mod tally;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, distr::weighted::WeightedIndex, rngs::StdRng};
pub use tally::{Answers, Payments};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::buyer::{Habit, Shopper};
use crate::{
    client::{self, Admin, Public},
    guard::Signer,
    model::{Audit, Check, Sale, Stock},
};

/// Buyers beyond this wait their turn, and the wait counts as latency.
const CONNECTIONS: usize = 512;
/// The shop's back end has connections of its own, so that payments do not wait behind buyers.
const SHOP_CONNECTIONS: usize = 128;
const POLL: Duration = Duration::from_millis(100);
const INSIST_FOR: Duration = Duration::from_secs(10);
/// How long past the last deadline orders may stay unpaid before that is a finding.
const EXPIRY_GRACE: Duration = Duration::from_secs(30);

/// How buyers reach the sale.
pub enum Entrance {
    /// With tokens of their own, spread over these addresses.
    Public(Vec<Public>, Box<Signer>),
    /// As orders of the shop's back end, which need no token and skip the room.
    BackEnd,
}

#[derive(Clone, Copy)]
pub struct Wave {
    pub buyers: u32,
    pub per_second: u32,
    /// Of a hundred winners, how many never pay, and how many pay after their deadline.
    pub abandon: u8,
    pub pay_late: u8,
}

/// What all buyers share.
struct Scene {
    admin: Admin,
    entrance: Entrance,
    sale: Sale,
    /// How long a buyer goes on waiting and retrying.
    patience: Duration,
    connections: Semaphore,
    shop_connections: Semaphore,
    payments: Mutex<Payments>,
}

/// Dropping it stops every buyer.
pub struct Crowd {
    scene: Arc<Scene>,
    random: StdRng,
    arrived: u32,
    /// Winners who have yet to pay.
    paying: TaskTracker,
    stop: CancellationToken,
    unexpected: Vec<String>,
}

impl Crowd {
    pub fn new(admin: Admin, entrance: Entrance, sale: Sale, patience: Duration, seed: u64) -> Self {
        let (connections, shop_connections) = (Semaphore::new(CONNECTIONS), Semaphore::new(SHOP_CONNECTIONS));
        let payments = Mutex::default();
        Self {
            scene: Arc::new(Scene { admin, entrance, sale, patience, connections, shop_connections, payments }),
            random: StdRng::seed_from_u64(seed),
            arrived: 0,
            paying: TaskTracker::new(),
            stop: CancellationToken::new(),
            unexpected: Vec::new(),
        }
    }

    /// Waits until every address knows the sale, which a replica learns a moment after it is saved.
    pub async fn await_sale(&self) -> Result<()> {
        let Entrance::Public(doors, _) = &self.scene.entrance else { return Ok(()) };
        let deadline = Instant::now() + Duration::from_secs(10);
        for door in doors {
            while let Err(error) = door.find(&self.scene.sale.id).await {
                if Instant::now() > deadline || matches!(error, client::Error::Foreign { .. }) {
                    // Spelt out, so that the advice on the admin port's URL is not added to it.
                    anyhow::bail!("the sale cannot be read on the public port: {:#}", anyhow::Error::new(error));
                }
                sleep(POLL).await;
            }
        }
        Ok(())
    }

    /// Returns when every buyer of the wave has an answer. Its winners go on to pay in the background.
    pub async fn send(&mut self, wave: Wave) -> Result<Answers> {
        let items = &self.scene.sale.spec.items;
        let demand = WeightedIndex::new(items.iter().map(|item| item.stock)).context("the sale has no stock")?;
        let style = ProgressStyle::with_template("  {bar:30} {human_pos} of {human_len} buyers answered")?;
        let progress = ProgressBar::new(wave.buyers.into()).with_style(style);
        let (answers, buying) = (Arc::new(Mutex::new(Answers::default())), TaskTracker::new());
        let start = Instant::now();
        for place in 0..wave.buyers {
            let due = start + Duration::from_secs(place.into()) / wave.per_second;
            if due > Instant::now() {
                sleep_until(due).await;
            }
            self.arrived += 1;
            let item = items[self.random.sample(&demand)].id.clone();
            let habit = Habit::draw(&mut self.random, wave);
            let shopper = Shopper::new(self.scene.clone(), self.arrived, item)?;
            let (answers, progress) = (answers.clone(), progress.clone());
            let (unanswered, unpaid) = (buying.token(), self.paying.token());
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
                let order = shopper.buy(due, &answers).await;
                progress.inc(1);
                drop(unanswered);
                if let Some(order) = order {
                    shopper.follow_up(order, habit).await;
                }
                drop(unpaid);
            }));
        }
        buying.close();
        buying.wait().await;
        progress.finish_and_clear();
        let mut answers = std::mem::take(&mut *answers.lock());
        answers.took = start.elapsed();
        self.unexpected.extend(answers.unexpected());
        Ok(answers)
    }

    /// Waits until each order so far is paid or has expired, or should long have been.
    pub async fn await_deadlines(&self) -> Result<Stock> {
        let deadline = Instant::now() + self.scene.payment_window() + EXPIRY_GRACE;
        loop {
            match self.scene.admin.stock(&self.scene.sale.id).await {
                Ok(stock) if held(&stock) == 0 => return Ok(stock),
                Err(error) if !error.is_passing() => return Err(error.into()),
                last if Instant::now() > deadline => return Ok(last?),
                _ => sleep(POLL).await,
            }
        }
    }

    /// Waits for the last payment and deadline. The audit is the deployment's, plus what only the buyers can know.
    pub async fn finish(self) -> Result<(Payments, Stock, Audit)> {
        self.paying.close();
        self.paying.wait().await;
        let stock = self.await_deadlines().await?;
        let payments = std::mem::take(&mut *self.scene.payments.lock());
        let mut checks = insist(|| self.scene.admin.audit(&self.scene.sale.id)).await?;
        let answered = match self.unexpected.as_slice() {
            [] => format!("all {} buyers got an order or a reason", super::output::grouped(self.arrived)),
            unexpected => unexpected.join("; "),
        };
        let still_held = format!("{} units are still held by unpaid orders", held(&stock));
        checks.checks.extend([
            Check { name: "crowd_answered".into(), ok: self.unexpected.is_empty(), detail: answered },
            payments.check_retries(),
            payments.check_paid(stock.items.iter().map(|item| item.paid).sum()),
            Check { name: "crowd_expired".into(), ok: held(&stock) == 0, detail: still_held },
        ]);
        checks.ok &= checks.checks.iter().all(|check| check.ok);
        Ok((payments, stock, checks))
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl Scene {
    fn payment_window(&self) -> Duration {
        Duration::from_secs(self.sale.spec.payment_window_s.get().into())
    }
}

/// Repeats an operator's request through a passing error, which the crowd's own load may well cause.
pub async fn insist<T, F: Future<Output = Result<T, client::Error>>>(request: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + INSIST_FOR;
    loop {
        match request().await {
            Err(error) if error.is_passing() && Instant::now() < deadline => sleep(POLL).await,
            result => return Ok(result?),
        }
    }
}

fn held(stock: &Stock) -> i64 {
    stock.items.iter().map(|item| item.queued + item.unpaid).sum()
}
