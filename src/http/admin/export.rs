//! The CSV export, streamed. Its status is sent long before its end, so a failure has to show in another way.

use actix_web::{
    HttpResponse,
    http::header::{CACHE_CONTROL, CONTENT_DISPOSITION},
};
use bytes::Bytes;
use futures_util::stream;

use super::Call;
use crate::{
    http::{answer::Answer, request::query},
    model::Problem,
    shop::Export,
};

pub async fn orders(call: Call) -> Answer {
    let sale = call.sale()?;
    let disposition = format!("attachment; filename=\"{sale}-orders.csv\"");
    let export = call.shop.export(sale, query(call.request.head())?).await?;
    Ok(HttpResponse::Ok()
        .content_type("text/csv; charset=utf-8")
        .insert_header((CONTENT_DISPOSITION, disposition))
        .insert_header((CACHE_CONTROL, "no-store"))
        .streaming(stream::try_unfold(Ok(export), next_chunk)))
}

/// An error closes the connection without the last chunk. A proxy that speaks HTTP/1.0 would hide that, so a last
/// line says it too.
async fn next_chunk(export: Result<Export, Problem>) -> Result<Option<(Bytes, Result<Export, Problem>)>, Problem> {
    // Lets other requests run between pages.
    tokio::task::yield_now().await;
    let mut export = export?;
    Ok(match export.next().await {
        Ok(chunk) => chunk.map(|chunk| (chunk.into(), Ok(export))),
        Err(problem) => Some((format!("INCOMPLETE EXPORT: {problem}\r\n").into(), Err(problem))),
    })
}
