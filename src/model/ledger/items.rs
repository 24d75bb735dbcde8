//! The rules for an item's counters and for edits of the sale.

use std::time::Duration;

use super::{ItemRow, Ledger};
use crate::model::{Adjustment, Code, Counts, EventType, ItemId, MAX_UNITS, Problem, Sale, SaleSpec, Unavailable};

impl Ledger {
    /// Takes in a locked item. A total that an outside tool has edited becomes an ordinary adjustment.
    pub fn load_item(&mut self, id: ItemId, row: ItemRow) {
        if self.items.contains_key(&id) {
            return;
        }
        self.items.insert(id.clone(), ItemRow { counts: Counts { total: row.announced, ..row.counts }, ..row });
        if row.counts.total != row.announced {
            self.move_total(&id, row.counts.total - row.announced, "edited in MySQL".into());
        }
    }

    pub fn adjust(&mut self, item: &ItemId, delta: i64, reason: String) -> Result<Adjustment, Problem> {
        self.check_total(item, delta, "delta")?;
        Ok(self.move_total(item, delta, reason))
    }

    fn check_total(&self, item: &ItemId, delta: i64, field: &str) -> Result<(), Problem> {
        let Counts { total, ordered, .. } = self.items.get(item).ok_or_else(|| Problem::item_not_found(item))?.counts;
        match total + delta {
            total if total < ordered => {
                let detail = format!("{field}: '{item}' would have a total of {total}, but {ordered} are ordered");
                Err(Problem::new(Code::BelowOrdered, detail))
            }
            total if total > MAX_UNITS => Err(Problem::invalid(field, format_args!("a total is at most {MAX_UNITS}"))),
            _ => Ok(()),
        }
    }

    pub(super) fn move_total(&mut self, item: &ItemId, delta: i64, reason: String) -> Adjustment {
        self.shift(item, Counts { total: delta, ..Counts::default() });
        let total = self.items.get(item).map_or(0, |row| row.counts.total);
        let adjustment =
            Adjustment { sale: self.head.sale.clone(), item: item.clone(), delta, reason, total, created_at: self.now };
        self.record(EventType::StockAdjusted, &adjustment);
        adjustment
    }

    /// Moves an item's counters in both stores.
    pub(super) fn shift(&mut self, item: &ItemId, by: Counts) {
        self.shift_in_mysql(item, by);
        self.shift_in_redis(item, by);
    }

    pub(super) fn shift_in_mysql(&mut self, item: &ItemId, by: Counts) {
        let Some(row) = self.items.get_mut(item) else { return };
        add(&mut row.counts, by);
        row.announced = row.counts.total;
        row.has_orders |= by.ordered > 0;
        if !self.effects.items.contains(item) {
            self.effects.items.insert(item.clone());
        }
    }

    pub(super) fn shift_in_redis(&mut self, item: &ItemId, by: Counts) {
        if self.items.contains_key(item) {
            add(&mut self.effects.change.items.entry(item.clone()).or_default().by, by);
        }
    }

    /// Makes `spec` the sale's next version. It needs every item loaded. `queued` names the items with queued orders,
    /// if Redis can tell. After an error the transaction must be abandoned.
    pub fn edit(&mut self, old: Option<&Sale>, spec: SaleSpec, queued: Option<&[ItemId]>) -> Result<Sale, Problem> {
        if old.is_some_and(|old| old.spec.rehearsal != spec.rehearsal) {
            return Err(Problem::new(Code::RehearsalFixed, "rehearsal: is fixed when the sale is created"));
        }
        spec.check_new_ids(&self.head.sale, old.map(|old| &old.spec))?;
        if let Some(old) = old.filter(|old| old.spec.currency != spec.currency)
            && (self.head.orders > 0 || !queued.ok_or(Unavailable::Redis)?.is_empty())
        {
            let detail = format!("currency: the sale has orders in {}, so it cannot change", old.spec.currency);
            return Err(Problem::new(Code::CurrencyImmutable, detail));
        }
        let mut opening: foldhash::HashMap<_, _> =
            old.iter().flat_map(|old| &old.spec.items).map(|item| (&item.id, item.stock as i64)).collect();
        for (index, item) in spec.items.iter().enumerate() {
            let before = opening.remove(&item.id);
            if before.is_none() {
                self.items.insert(item.id.clone(), ItemRow::default());
                self.effects.change.items.entry(item.id.clone()).or_default().added = true;
            }
            let delta = item.stock as i64 - before.unwrap_or(0);
            if delta != 0 && before.is_some() {
                let field = format!("items[{index}].stock");
                self.check_unordered(&item.id, queued, &field, "use an adjustment to change its total")?;
                self.check_total(&item.id, delta, &field)?;
            }
            self.shift(&item.id, Counts { total: delta, ..Counts::default() });
            self.items.entry(item.id.clone()).or_default().limit_per_buyer = item.limit_per_buyer;
        }
        for gone in opening.into_keys() {
            self.check_unordered(gone, queued, "items", "it cannot be removed")?;
            self.items.remove(gone);
            self.effects.items.insert(gone.clone());
            self.effects.change.items.entry(gone.clone()).or_default().removed = true;
        }
        Ok(self.publish(spec, old.is_some_and(|old| old.paused)))
    }

    fn check_unordered(
        &self,
        item: &ItemId,
        queued: Option<&[ItemId]>,
        field: &str,
        advice: &str,
    ) -> Result<(), Problem> {
        if self.items.get(item).is_some_and(|row| row.has_orders) || queued.ok_or(Unavailable::Redis)?.contains(item) {
            return Err(Problem::new(Code::StockFixed, format!("{field}: '{item}' has orders; {advice}")));
        }
        Ok(())
    }

    pub fn set_paused(&mut self, old: Sale, paused: bool) -> Sale {
        // Every item is named, so that every item's flag is cleared.
        for item in old.item_ids() {
            self.effects.change.items.entry(item.clone()).or_default();
        }
        self.publish(old.spec, paused)
    }

    fn publish(&mut self, spec: SaleSpec, paused: bool) -> Sale {
        self.head.version += 1;
        self.head.limit_per_buyer = spec.limit_per_buyer;
        self.head.payment_window = Duration::from_secs(spec.payment_window_s.get().into());
        self.head.ends_at = spec.ends_at;
        self.head.settled &= spec.ends_at <= self.now;
        let sale = Sale { id: self.head.sale.clone(), version: self.head.version, paused, spec };
        self.effects.change.sale = Some((sale.version, sale.to_json()));
        self.record(EventType::SaleUpdated, &sale);
        sale
    }
}

fn add(counts: &mut Counts, by: Counts) {
    counts.total += by.total;
    counts.ordered += by.ordered;
    counts.paid += by.paid;
}
