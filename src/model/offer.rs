//! One version of a sale, indexed for pricing carts.

use std::{num::NonZeroU32, sync::Arc};

use foldhash::HashMap;

use super::{Basket, CartLine, Item, ItemId, Line, Problem, Sale, within_limits};

#[derive(Debug)]
pub struct Offer {
    pub sale: Sale,
    /// Each item's place in the sale, and the basket of one unit of it, which is what most of a crowd asks for.
    items: HashMap<ItemId, (usize, Arc<Basket>)>,
}

impl Offer {
    pub fn new(sale: Sale) -> Self {
        let single = |(index, item): (usize, &Item)| {
            Some((item.id.clone(), (index, Arc::new(Basket::new(vec![line(item, 1)]).ok()?))))
        };
        Self { items: sale.spec.items.iter().enumerate().filter_map(single).collect(), sale }
    }

    /// The item's place in the sale's list.
    pub fn index_of(&self, item: &str) -> Option<usize> {
        self.items.get(item).map(|(index, _)| *index)
    }

    pub fn item(&self, item: &str) -> Result<&Item, Problem> {
        self.index_of(item).map(|index| &self.sale.spec.items[index]).ok_or_else(|| Problem::item_not_found(item))
    }

    pub fn limit_of(&self, item: &ItemId) -> Option<NonZeroU32> {
        self.sale.spec.items[self.index_of(item)?].limit_per_buyer
    }

    pub fn price(&self, cart: &[CartLine]) -> Result<Arc<Basket>, Problem> {
        if let [CartLine { item, quantity: NonZeroU32::MIN }] = cart
            && let Some((_, single)) = self.items.get(item)
        {
            return Ok(single.clone());
        }
        self.price_lines(cart.iter().map(|wanted| (&wanted.item, wanted.quantity.get())))
    }

    /// The same units at this version's names and prices.
    pub fn price_again(&self, basket: &Basket) -> Result<Arc<Basket>, Problem> {
        self.price_lines(basket.lines().iter().map(|line| (&line.item, line.quantity)))
    }

    fn price_lines<'a>(&self, wanted: impl Iterator<Item = (&'a ItemId, u32)>) -> Result<Arc<Basket>, Problem> {
        let lines = wanted.map(|(item, quantity)| Ok(line(self.item(item)?, quantity)));
        Basket::new(lines.collect::<Result<_, Problem>>()?).map(Arc::new)
    }

    /// Whether a buyer with no orders could have this basket as far as the limits go.
    pub fn allows(&self, basket: &Basket) -> bool {
        within_limits(basket, [].into_iter(), self.sale.spec.limit_per_buyer, |item| self.limit_of(item))
    }
}

fn line(item: &Item, quantity: u32) -> Line {
    Line { item: item.id.clone(), name: item.name.clone(), quantity, price: item.price }
}
