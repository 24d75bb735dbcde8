//! A purchase, from the checked body to the order. The refusals come in their order of precedence.

use std::sync::Arc;

use super::Shop;
use crate::{
    cache::CachedSale,
    guard::Unverified,
    model::{
        Basket, Buyer, BuyerId, BuyerOrder, Code, Details, Key, Object, Offer, Order, OrderId, Problem, PurchaseBody,
        Refusal, State, Status, Timestamp, Unavailable,
    },
    mysql::Lane,
    redis::{Decision, Reservation},
    sync::Commit,
    telemetry::metrics,
};

/// How often an order is priced again because the sale was edited under it.
const MAX_TRIES: usize = 4;

pub enum Caller<'a> {
    /// A bad token is held until its turn among the refusals.
    Token(Result<Unverified<'a>, Problem>),
    /// The shop's back end, on this buyer's behalf.
    Shop(BuyerId),
}

pub struct Purchase<'a> {
    pub sale: &'a str,
    pub key: Key,
    pub body: PurchaseBody,
    pub caller: Caller<'a>,
    pub pass: Option<&'a [u8]>,
    /// Answer as soon as Redis has the order.
    pub respond_async: bool,
    pub now: Timestamp,
}

pub struct Placed {
    pub order: BuyerOrder,
    /// The key had this order already.
    pub replayed: bool,
}

/// A purchase that has passed the checks that need no store. It borrows nothing from its request.
pub struct Draft {
    sale: Arc<CachedSale>,
    offer: Arc<Offer>,
    order: Arc<Order>,
    /// A refusal that ranks last. It counts only if Redis finds no replay and would accept the order.
    barrier: Option<Box<Problem>>,
    pass: Option<Box<[u8]>>,
    expected_amount: Option<u64>,
    respond_async: bool,
}

impl Shop {
    /// The purchase is boxed because each future on the way here would hold, and copy, all of it.
    pub async fn draft(&self, purchase: Box<Purchase<'_>>) -> Result<Draft, Problem> {
        let (sale, now) = (self.cache.find(purchase.sale).await?, purchase.now);
        let offer = sale.offer();
        let basket = offer.price(&purchase.body.items)?;
        let buyer = self.admit_caller(purchase.caller, &sale, &basket, now).await?;
        self.guard.admit_to_store(now)?;
        let given = (purchase.body.address, purchase.body.metadata);
        let mut order = Arc::new(queued(&offer, basket, buyer, purchase.key, given));
        let expected_amount = purchase.body.expected_amount;
        let barrier = self.barrier(&offer, Arc::make_mut(&mut order), purchase.pass, expected_amount, now).await;
        let (pass, respond_async) = (purchase.pass.map(Into::into), purchase.respond_async);
        Ok(Draft { sale, offer, order, barrier, pass, expected_amount, respond_async })
    }

    pub async fn place(&self, mut draft: Draft) -> Result<Placed, Problem> {
        for _ in 0..MAX_TRIES {
            let Draft { ref sale, ref offer, ref order, ref barrier, respond_async, .. } = draft;
            if sale.is_settled() {
                return Box::pin(self.after_settling(order)).await;
            }
            let waiting = if respond_async { None } else { self.stores.waiters.join(order) };
            let (barred, clock_offset_ms) = (barrier.is_some(), sale.clock_offset_ms());
            let reservation =
                Reservation { offer: offer.clone(), order: order.clone(), barred, clock_offset_ms, respond_async };
            let decision = self.reserver.submit(&sale.id, reservation).await?;
            if decision == Decision::Accepted {
                sale.note_winner(&order.buyer);
                let commit = match waiting {
                    Some(waiting) => waiting.commit(self.wait).await,
                    None => None,
                };
                return placed(Arc::unwrap_or_clone(draft.order), commit);
            }
            drop(waiting);
            match decision {
                Decision::Replay(_) => return Box::pin(self.replay(order)).await,
                Decision::Stale => Box::pin(self.reprice(&mut draft)).await?,
                Decision::Undecided(Unavailable::Loading) => return Box::pin(self.while_closed(sale, order)).await,
                refused => return Err(refusal(refused, draft)),
            }
        }
        Err(Unavailable::Loading.into())
    }

    /// Authenticates `caller`, unless the sold-out cache rejects the purchase. The cache precedes the signature check,
    /// which is most of what a rejection would otherwise cost.
    async fn admit_caller(
        &self,
        caller: Caller<'_>,
        sale: &CachedSale,
        basket: &Basket,
        now: Timestamp,
    ) -> Result<Buyer, Problem> {
        let token = match caller {
            Caller::Token(token) => self.guard.tokens.prevalidate(token?, now).await?,
            Caller::Shop(buyer) => {
                self.guard.check_not_blocked(&buyer)?;
                let rejection = sale.refusal(basket, now).filter(|_| !sale.may_have_order(&buyer));
                return rejection.map(count_cache_hit).map_or(Ok(buyer.into()), Err);
            }
        };
        let buyer = match sale.refusal(basket, now) {
            None => self.guard.tokens.verify_signature(token)?,
            // A 401 for a bad signature would reveal that the claimed buyer has an order.
            Some(rejection) if sale.may_have_order(token.buyer()) => {
                self.guard.tokens.verify_signature(token).map_err(|_| count_cache_hit(rejection))?
            }
            Some(rejection) => return Err(count_cache_hit(rejection)),
        };
        self.guard.admit_verified_buyer(buyer, now)
    }

    async fn barrier(
        &self,
        offer: &Offer,
        order: &mut Order,
        pass: Option<&[u8]>,
        expected_amount: Option<u64>,
        now: Timestamp,
    ) -> Option<Box<Problem>> {
        match self.check_pass(offer, order, pass, now).await {
            Ok(pass) => order.pass = pass,
            Err(problem) => return Some(problem.into()),
        }
        if offer.sale.spec.require_address && !order.address().is_some_and(Object::has_text) {
            let detail = "address: this sale needs one that holds text, in the body or the token";
            return Some(Problem::new(Code::AddressRequired, detail).into());
        }
        // Deferred like the others, so Redis first confirms that `offer` is the sale's current version.
        let amount = order.basket.amount();
        expected_amount.filter(|expected| *expected != amount).map(|expected| {
            let detail = format!("expected_amount: the cart costs {amount}, not {expected}");
            Problem::new(Code::PriceChanged, detail).into()
        })
    }

    async fn reprice(&self, draft: &mut Draft) -> Result<(), Problem> {
        draft.sale.reread().await;
        draft.offer = draft.sale.offer();
        let (offer, order) = (&draft.offer, Arc::make_mut(&mut draft.order));
        (order.basket, order.currency) = (offer.price_again(&order.basket)?, offer.sale.spec.currency.clone());
        draft.barrier =
            self.barrier(offer, order, draft.pass.as_deref(), draft.expected_amount, Timestamp::now()).await;
        Ok(())
    }

    async fn replay(&self, asked: &Order) -> Result<Placed, Problem> {
        let first = self.find_own(&asked.sale, &asked.buyer, |order| order.key == asked.key).await?;
        repeat(first.ok_or(Unavailable::Loading)?, asked)
    }

    /// The sale is not open in Redis. It is being rebuilt, unless it has just been settled or deleted.
    async fn while_closed(&self, sale: &CachedSale, asked: &Order) -> Result<Placed, Problem> {
        self.cache.reread_catalog().await;
        self.cache.find(&sale.id).await?;
        if sale.is_settled() { self.after_settling(asked).await } else { Err(Unavailable::Loading.into()) }
    }

    async fn after_settling(&self, asked: &Order) -> Result<Placed, Problem> {
        let orders = self.stores.mysql.orders_of(Lane::Buyers, &asked.sale, &[&asked.buyer]).await?;
        match orders.into_iter().find(|order| order.key == asked.key) {
            Some(first) => repeat(first, asked),
            None => Err(not_open(State::Ended)),
        }
    }
}

fn count_cache_hit(rejection: Problem) -> Problem {
    metrics().cache_hits.inc();
    rejection
}

fn queued(
    offer: &Offer,
    basket: Arc<Basket>,
    buyer: Buyer,
    key: Key,
    given: (Option<Object>, Option<Object>),
) -> Order {
    let (Buyer { id, name, email, address }, metadata) = (buyer, given.1);
    Order {
        id: OrderId::generate(),
        sale: offer.sale.id.clone(),
        buyer: id,
        key,
        status: Status::Queued,
        currency: offer.sale.spec.currency.clone(),
        basket,
        details: Details {
            name,
            email,
            address: Object::select_address(given.0, address),
            metadata,
            paid_address: None,
        },
        pass: None,
        expires_at: None,
    }
}

fn placed(order: Order, commit: Option<Commit>) -> Result<Placed, Problem> {
    let order = match commit {
        None => order,
        Some(Commit::Unpaid(expires_at)) => Order { status: Status::Unpaid, expires_at: Some(expires_at), ..order },
        Some(Commit::Row(row)) => return repeat(*row, &order),
    };
    Ok(Placed { order: BuyerOrder::without_payments(order), replayed: false })
}

/// The answer to `asked`, given the order that its key has.
fn repeat(first: BuyerOrder, asked: &Order) -> Result<Placed, Problem> {
    if first.basket.cart() != asked.basket.cart() {
        return Err(Problem::new(Code::IdempotencyKeyReused, "Idempotency-Key: it was used for another cart"));
    }
    if first.status == Status::Failed {
        return Err(Problem::new(Code::OrderFailed, "the order could not be stored; try again with a new key"));
    }
    Ok(Placed { replayed: first.id != asked.id, order: first })
}

fn refusal(decision: Decision, Draft { sale, order, barrier, .. }: Draft) -> Problem {
    match decision {
        Decision::NotOpen(state) => not_open(state),
        Decision::Refused(refusal) => {
            if matches!(refusal, Refusal::SoldOut { .. }) {
                sale.note_sold_out(&order.basket);
            }
            refusal.problem(&sale.id)
        }
        Decision::PassSpent => Problem::new(Code::PassRequired, "Purchase-Pass: an earlier order has spent it"),
        Decision::Undecided(cause) => cause.into(),
        _ => barrier.map_or_else(|| Unavailable::Unreadable.into(), |barrier| *barrier),
    }
}

fn not_open(state: State) -> Problem {
    state.refusal().unwrap_or_else(|| Unavailable::Unreadable.into())
}
