//! Describes the probes, the metrics and the document's own route.

use actix_web::http::Method;

use super::Operation;
use crate::{model::Code, telemetry::METRICS_CONTENT_TYPE};

pub(super) const TAG: &str = "service";

pub fn routes() -> [(Method, &'static str, Operation); 4] {
    let live = Operation::new(TAG, "healthz", "Liveness")
        .explain("On both ports, by any method.")
        .answers_file("application/json", "The process runs.");
    let ready = Operation::new(TAG, "readyz", "Readiness")
        .explain(
            "On both ports, by any method. It fails while the replica starts or stops, and not when a store is away.",
        )
        .answers_file("application/json", "The replica takes requests.")
        .refuses(&[Code::Unavailable]);
    let metrics = Operation::new(TAG, "metrics", "Metrics")
        .explain("On the admin port.")
        .answers_file(METRICS_CONTENT_TYPE, "This replica's metrics, for Prometheus.");
    let document = Operation::new(TAG, "openapi", "This document")
        .explain("On the admin port. `doorbuster openapi` prints it too.")
        .answers_file("application/json", "OpenAPI 3.1.");
    [("/healthz", live), ("/readyz", ready), ("/metrics", metrics), ("/openapi.json", document)]
        .map(|(path, operation)| (Method::GET, path, operation))
}
