//! Prometheus metrics. Every label comes from a short list, so no client can multiply the series.

use mcp_sansio_tokio::{Response, ServerBuilder};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

const METHODS: &[&str] = &["initialize", "server/discover", "tools/list", "tools/call"];
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn add_to(server: ServerBuilder, tools: &'static [&str]) -> ServerBuilder {
    let buckets = || Histogram::new(exponential_buckets(0.001, 4.0, 8));
    let seconds = Family::<[(&str, String); 4], Histogram>::new_with_constructor(buckets);
    let held = Family::<[(&str, &str); 1], Gauge>::default();
    let mut registry = Registry::with_prefix("mcp");
    registry.register("request_seconds", "How long requests took", seconds.clone());
    registry.register("held", "What the server holds", held.clone());
    let known = |names: &[&str], it: Option<&str>| {
        it.filter(|it| names.contains(it)).unwrap_or("other").into()
    };
    let server = server.on_outcome(move |it| {
        let failed = it.is_tool_error() || it.error_code().is_some();
        let labels = [
            ("method", known(METHODS, it.method())),
            ("tool", known(tools, it.tool())),
            ("status", it.status().unwrap_or(0).to_string()),
            ("failed", failed.to_string()),
        ];
        seconds.get_or_create(&labels).observe(it.duration().as_secs_f64());
    });
    server.route("/metrics", move |server, _| {
        let (now, mut text) = (server.stats(), String::new());
        for (kind, count) in
            [("calls", now.calls), ("sessions", now.sessions), ("bytes", now.memory.total())]
        {
            held.get_or_create(&[("kind", kind)]).set(count as i64);
        }
        encode(&mut text, &registry).expect("a string takes all that is written");
        Response::text(200, &text).with_header("content-type", OPEN_METRICS)
    })
}
