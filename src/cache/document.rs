//! The public sale document, rendered once for each change rather than for each request.

use std::sync::{Arc, atomic::Ordering::Acquire};

use bytes::Bytes;

use super::{CachedSale, View};
use crate::model::{PublicItem, PublicSale, State, Timestamp};

pub struct Document {
    pub body: Bytes,
    /// A quoted hash of the body, so that all replicas agree on it.
    pub etag: Bytes,
    made_of: (State, u64),
}

impl CachedSale {
    pub fn document(&self, now: Timestamp) -> Arc<Document> {
        let view = self.view();
        let made_of = (self.state(&view, now), view.revision.load(Acquire));
        view.document.load_full().filter(|document| document.made_of == made_of).unwrap_or_else(|| {
            let body = render(&view, made_of.0);
            let etag = format!("\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(&body)).into();
            let document = Arc::new(Document { body, etag, made_of });
            view.document.store(Some(document.clone()));
            document
        })
    }
}

fn render(view: &View, state: State) -> Bytes {
    let (id, spec) = (&view.offer.sale.id, &view.offer.sale.spec);
    let items = spec.items.iter().enumerate().map(|(index, item)| PublicItem {
        id: &item.id,
        name: &item.name,
        price: item.price,
        stock: spec.show_stock.then_some(item.stock),
        limit_per_buyer: item.limit_per_buyer,
        description: item.description.as_deref(),
        image_url: item.image_url.as_deref(),
        availability: view.availability(index),
    });
    let sale = PublicSale {
        id,
        state,
        name: &spec.name,
        currency: &spec.currency,
        starts_at: spec.starts_at,
        ends_at: spec.ends_at,
        payment_window_s: spec.payment_window_s.get(),
        limit_per_buyer: spec.limit_per_buyer.get(),
        access: spec.access,
        room: spec.room,
        require_address: spec.require_address,
        rehearsal: spec.rehearsal,
        login_url: spec.login_url.as_deref(),
        checkout_url: spec.checkout_url.as_deref(),
        items: items.collect(),
    };
    serde_json::to_vec(&sale).expect("a sale has only string keys").into()
}
