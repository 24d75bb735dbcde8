//! The requests that wait for MySQL to commit their order.
//!
//! A waiter is answered only by its own order's id in a commit, or by a row: never by a cursor, which a rewound
//! Redis can make point past an order that was lost.

use std::{convert::Infallible, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use crate::{
    model::{BuyerOrder, Order, OrderId, SaleId, Timestamp},
    mysql::{Lane, Mysql},
    telemetry::metrics,
};

const MAX_WAITERS: usize = 50_000;
const OVERDUE_AFTER: Duration = Duration::from_millis(200);
const ASK_EVERY: Duration = Duration::from_millis(100);
const MAX_ASKED: usize = 2000;

pub enum Commit {
    /// The order is unpaid until this time.
    Unpaid(Timestamp),
    /// The row that the order's key has. It may have failed, or be an earlier order.
    Row(Box<BuyerOrder>),
}

type Waiter = (Arc<Order>, oneshot::Sender<Commit>);

#[derive(Default)]
pub struct Waiters(Mutex<HashMap<OrderId, Waiter>>);

/// A place among the waiters, given up when dropped.
pub struct Waiting<'a> {
    waiters: &'a Waiters,
    id: OrderId,
    commit: oneshot::Receiver<Commit>,
    answered: bool,
}

impl Waiters {
    /// Call this before Redis gets the order, or its commit could come first. `None` if too many wait.
    pub fn join(&self, order: &Arc<Order>) -> Option<Waiting<'_>> {
        let (sender, commit) = oneshot::channel();
        let mut waiters = self.0.lock();
        if waiters.len() >= MAX_WAITERS {
            metrics().bounds_passed.with("waiters").inc();
            return None;
        }
        waiters.insert(order.id, (order.clone(), sender));
        Some(Waiting { waiters: self, id: order.id, commit, answered: false })
    }

    pub fn stored(&self, expires_at: Timestamp, ids: impl Iterator<Item = OrderId>) {
        let senders: Vec<_> = {
            let mut waiters = self.0.lock();
            if waiters.is_empty() {
                return;
            }
            ids.filter_map(|id| waiters.remove(&id)).map(|(_, sender)| sender).collect()
        };
        for sender in senders {
            let _ = sender.send(Commit::Unpaid(expires_at));
        }
    }

    /// Asks MySQL about those whose announcement is overdue, until it is dropped.
    pub async fn chase(&self, mysql: &Mysql) -> Infallible {
        loop {
            sleep(ASK_EVERY).await;
            for (sale, orders) in self.overdue() {
                let buyers: Vec<_> = orders.iter().map(|order| &order.buyer).collect();
                let Ok(rows) = mysql.orders_of(Lane::Background, &sale, &buyers).await else { break };
                let by_key: HashMap<_, _> = rows.iter().map(|row| ((&row.buyer, &row.key), row)).collect();
                for order in &orders {
                    if let Some(row) = by_key.get(&(&order.buyer, &order.key))
                        && let Some((_, sender)) = self.0.lock().remove(&order.id)
                    {
                        let _ = sender.send(Commit::Row(Box::new((*row).clone())));
                    }
                }
            }
        }
    }

    fn overdue(&self) -> HashMap<SaleId, Vec<Arc<Order>>> {
        let (before, mut sales) = (Timestamp::now() - OVERDUE_AFTER, HashMap::<_, Vec<_>>::default());
        let waiters = self.0.lock();
        for (order, _) in waiters.values().filter(|(order, _)| order.id.created_at() < before).take(MAX_ASKED) {
            sales.entry(order.sale.clone()).or_default().push(order.clone());
        }
        sales
    }
}

impl Waiting<'_> {
    pub async fn commit(mut self, patience: Duration) -> Option<Commit> {
        let commit = timeout(patience, &mut self.commit).await.ok()?.ok();
        self.answered = true;
        commit
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if !self.answered {
            self.waiters.0.lock().remove(&self.id);
        }
    }
}
