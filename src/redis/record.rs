//! The two stored forms of an order in Redis: its slot in the buyer's record, and its place in a queue entry.
//!
//! An entry's body is five MessagePack lists. Four have an element for each order: its buyer, its slot, the number of
//! its basket and its details. The fifth has the currency and then the baskets, each once. The reserve script decides
//! from the first three and stores the same bytes, so Redis handles no part of an order twice.
//!
//! This form outlives upgrades. A new form needs a new field name beside `v1`, and this one must stay readable.

use std::sync::Arc;

use super::script::{pack_list, unpack_list};
use crate::model::{Basket, Baskets, Currency, Details, Object, Order, OrderId, SaleId, Status};

/// Name, email, address and metadata. An order that has none of them has no bytes.
type StoredDetails<'a> = [Option<&'a str>; 4];

/// Appends `SLOT` of `prelude.lua`, but for the entry's number.
pub fn write_slot(buffer: &mut Vec<u8>, order: &Order) {
    buffer.extend_from_slice(order.id.as_bytes());
    buffer.push(order.status.is_live().into());
    match order.pass {
        Some(pass) => {
            buffer.push(8);
            buffer.extend_from_slice(&pass.to_be_bytes());
        }
        None => buffer.push(0),
    }
    buffer.push(order.key.len() as u8);
    buffer.extend_from_slice(order.key.as_bytes());
    buffer.extend_from_slice(&(order.basket.cart().len() as u16).to_be_bytes());
    buffer.extend_from_slice(order.basket.cart().as_bytes());
}

/// The id, pass and key in a slot.
fn read_slot(slot: &[u8]) -> Option<(OrderId, Option<u64>, &str)> {
    fn short(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        bytes.split_first().and_then(|(length, rest)| rest.split_at_checked(usize::from(*length)))
    }
    let (id, rest) = slot.split_first_chunk()?;
    let (pass, rest) = short(rest.get(1..)?)?;
    let key = str::from_utf8(short(rest)?.0).ok()?;
    Some((OrderId::from_bytes(*id), pass.try_into().ok().map(u64::from_be_bytes), key))
}

/// The body of an entry. `basket_of` has each order's place in `baskets`, from 1.
pub fn write_entry<'a>(
    orders: impl ExactSizeIterator<Item = &'a Order> + Clone,
    basket_of: &[usize],
    currency: &Currency,
    baskets: &[&Basket],
) -> Vec<u8> {
    const TAKES_ALL: &str = "a vector takes every write";
    let mut body = Vec::with_capacity(orders.len() * 128);
    pack_list(&mut body, orders.clone(), |part, order| part.extend_from_slice(order.buyer.as_bytes()));
    pack_list(&mut body, orders.clone(), write_slot);
    rmp_serde::encode::write(&mut body, basket_of).expect(TAKES_ALL);
    pack_list(&mut body, orders, |part, Order { details, .. }| {
        let [address, metadata] = [&details.address, &details.metadata].map(|given| given.as_ref().map(Object::as_str));
        let stored: StoredDetails = [details.name.as_deref(), details.email.as_deref(), address, metadata];
        if stored != [None; 4] {
            rmp_serde::encode::write(part, &stored).expect(TAKES_ALL);
        }
    });
    let prices: Vec<_> = [currency.as_str()].into_iter().chain(baskets.iter().map(|basket| basket.json())).collect();
    pack_list(&mut body, prices.into_iter(), |part, text| part.extend_from_slice(text.as_bytes()));
    body
}

/// The orders of an entry whose buyer is `wanted`, or `None` if any part cannot be read.
pub fn read_entry(
    mut body: &[u8],
    sale: &SaleId,
    baskets: &mut Baskets,
    wanted: impl Fn(&[u8]) -> bool,
) -> Option<Vec<Order>> {
    let (buyers, slots) = (unpack_list(&mut body)?, unpack_list(&mut body)?);
    let basket_of: Vec<usize> = rmp_serde::from_read(&mut body).ok()?;
    let (details, prices) = (unpack_list(&mut body)?, unpack_list(&mut body)?);
    let currency: Currency = str::from_utf8(prices.first()?).ok()?.parse().ok()?;
    let baskets: Vec<Arc<Basket>> = prices[1..].iter().map(|json| baskets.read(json)).collect::<Option<_>>()?;
    let mut orders = Vec::with_capacity(buyers.len());
    for (index, buyer) in buyers.into_iter().enumerate().filter(|(_, buyer)| wanted(buyer)) {
        let (id, pass, key) = read_slot(slots.get(index)?)?;
        orders.push(Order {
            id,
            sale: sale.clone(),
            buyer: str::from_utf8(buyer).ok()?.parse().ok()?,
            key: key.parse().ok()?,
            status: Status::Queued,
            currency: currency.clone(),
            basket: baskets.get(basket_of.get(index)?.checked_sub(1)?)?.clone(),
            details: read_details(details.get(index)?)?,
            pass,
            expires_at: None,
        });
    }
    Some(orders)
}

fn read_details(bytes: &[u8]) -> Option<Details> {
    if bytes.is_empty() {
        return Some(Details::default());
    }
    let [name, email, address, metadata]: StoredDetails = rmp_serde::from_slice(bytes).ok()?;
    let object = |text: Option<&str>| text.map_or(Some(None), |text| Object::from_stored(text.into()).map(Some));
    let (name, email) = (name.map(Into::into), email.map(Into::into));
    Some(Details { name, email, address: object(address)?, metadata: object(metadata)?, paid_address: None })
}
