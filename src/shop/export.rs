//! A sale's orders as CSV, a page at a time. No connection or snapshot is held while a slow reader takes its time.

use std::mem;

use super::{Shop, reports::first_epoch};
use crate::{
    model::{Order, OrderFilter, Page, Problem, SaleId, Unavailable, csv_header, csv_rows},
    mysql::Mysql,
};

const PAGE: usize = 2000;

pub struct Export {
    mysql: Mysql,
    sale: SaleId,
    /// Tells the sale from a later one of the same name.
    first_epoch: u64,
    filter: OrderFilter,
    header: Vec<u8>,
    /// Read and not yet written.
    page: Option<Page<Order>>,
}

impl Shop {
    /// Reads the first page, so that most failures come before any of the file does.
    pub async fn export(&self, sale: SaleId, filter: OrderFilter) -> Result<Export, Problem> {
        let mysql = self.stores.mysql.clone();
        let first_epoch = first_epoch(&mysql, &sale).await?.ok_or_else(Problem::sale_not_found)?;
        let page = Some(mysql.orders(&sale, &filter, None, PAGE).await?);
        Ok(Export { mysql, sale, first_epoch, filter, header: csv_header(), page })
    }
}

impl Export {
    /// The next part of the file. After an error the file is incomplete.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, Problem> {
        if !self.header.is_empty() {
            return Ok(Some(mem::take(&mut self.header)));
        }
        let Some(Page { data, next }) = self.page.take() else {
            // The pages of a sale that is being deleted run out early.
            let whole = first_epoch(&self.mysql, &self.sale).await? == Some(self.first_epoch);
            return if whole { Ok(None) } else { Err(Problem::sale_not_found()) };
        };
        let following = async {
            let Some(next) = next else { return Ok(None) };
            let after = next.parse().map_err(|()| Unavailable::Unreadable)?;
            self.mysql.orders(&self.sale, &self.filter, Some(after), PAGE).await.map(Some)
        };
        // The query is sent first, so MySQL reads the next page while this one is spelt out.
        let (following, rows) = tokio::join!(biased; following, async { csv_rows(&data) });
        self.page = following?;
        Ok(Some(rows))
    }
}
