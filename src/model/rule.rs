//! The one rule for whether a buyer may have a basket. MySQL's guards call it, and `reserve.lua` is tested against it.

use std::num::NonZeroU32;

use super::{Availability, Basket, Code, Counts, ItemId, Problem, SaleId};

/// What the rule needs to know of an item.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shelf {
    pub counts: Counts,
    pub limit_per_buyer: Option<NonZeroU32>,
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    LimitReached,
    SoldOut { may_return: bool },
    NotEnoughStock,
}

impl Refusal {
    pub fn problem(self, sale: &SaleId) -> Problem {
        match self {
            Self::LimitReached => Problem {
                orders: Some(format!("/v1/sales/{sale}/orders").into()),
                ..Problem::new(Code::LimitReached, "this order would pass the limit per buyer")
            },
            Self::SoldOut { may_return } => {
                let detail = if may_return { "every unit is held, and some may return" } else { "every unit is sold" };
                Problem { may_return: Some(may_return), ..Problem::new(Code::SoldOut, detail) }
            }
            Self::NotEnoughStock => Problem::new(Code::NotEnoughStock, "quantity: fewer units than that are left"),
        }
    }
}

/// `held` are the baskets of the buyer's live orders.
pub fn admit<'a>(
    basket: &Basket,
    held: impl Iterator<Item = &'a Basket> + Clone,
    limit_per_buyer: NonZeroU32,
    shelf: impl Fn(&ItemId) -> Shelf,
) -> Result<(), Refusal> {
    if !within_limits(basket, held, limit_per_buyer, |item| shelf(item).limit_per_buyer) {
        return Err(Refusal::LimitReached);
    }
    let lines = || basket.lines().iter().map(|line| (line, shelf(&line.item).counts));
    if lines().all(|(line, counts)| counts.available() >= i64::from(line.quantity)) {
        return Ok(());
    }
    Err(sold_out(lines().map(|(_, counts)| counts.availability())).unwrap_or(Refusal::NotEnoughStock))
}

pub fn within_limits<'a>(
    basket: &Basket,
    held: impl Iterator<Item = &'a Basket> + Clone,
    limit_per_buyer: NonZeroU32,
    item_limit: impl Fn(&ItemId) -> Option<NonZeroU32>,
) -> bool {
    let fits = |units: u64, limit: NonZeroU32| units <= u64::from(limit.get());
    fits(basket.units() + held.clone().map(Basket::units).sum::<u64>(), limit_per_buyer)
        && basket.lines().iter().all(|line| {
            let units = || u64::from(line.quantity) + held.clone().map(|held| held.units_of(&line.item)).sum::<u64>();
            item_limit(&line.item).is_none_or(|limit| fits(units(), limit))
        })
}

/// A cart is all or nothing: it is sold out if one item is, and may return only if all of those may.
pub fn sold_out(items: impl Iterator<Item = Availability>) -> Option<Refusal> {
    let gone = items.filter(|item| *item != Availability::Available);
    gone.map(|item| item == Availability::Held).reduce(|a, b| a && b).map(|may_return| Refusal::SoldOut { may_return })
}
